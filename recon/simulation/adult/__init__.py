"""Version 2 of the simulator: an adult at true size, of whom the field of view may hold a part.

    people or template -> segments -> flows, pulses -> courses -> vessels -> blood, tissue -> signal

Anatomy is laid out upright, in RAS+ mm from the point between the carotids' tips, and posed last.
"""
