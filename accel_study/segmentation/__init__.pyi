from .cross_validation import cross_validate as cross_validate
from .files import segment_file as segment_file
from .inference import load_segmenter as load_segmenter
from .masks import segment as segment
from .masks import segment_result as segment_result
from .overlap import centreline_dice as centreline_dice
from .overlap import dice as dice
