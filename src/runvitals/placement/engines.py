"""The engines that `--engine` can name."""

from runvitals.placement.engine import Engine, as_stored
from runvitals.placement.transformers_engine import TRANSFORMERS
from runvitals.placement.vllm_engine import VLLM

ENGINES = {
    "transformers": TRANSFORMERS,
    "vllm": VLLM,
    "llama.cpp": Engine("llama.cpp", as_stored),
}
