"""The engines that `--engine` can name."""

from runvitals.placement.llama_cpp_engine import LLAMA_CPP
from runvitals.placement.transformers_engine import TRANSFORMERS
from runvitals.placement.vllm_engine import VLLM

ENGINES = {
    "transformers": TRANSFORMERS,
    "vllm": VLLM,
    "llama.cpp": LLAMA_CPP,
}
