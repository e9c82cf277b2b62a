from .decoding import Vessel as Vessel
from .decoding import find_landmarks as find_landmarks
from .decoding import name_vessels as name_vessels
from .graph import VesselGraph as VesselGraph
from .model import read_model as read_model
from .vessels import LANDMARKS as LANDMARKS
from .vessels import MAIN_VESSELS as MAIN_VESSELS
from .vessels import VESSELS as VESSELS
