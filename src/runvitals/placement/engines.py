"""The engines that `--engine` can name."""

from runvitals.placement.engine import Engine, as_stored

ENGINES = {
    "transformers": Engine("Transformers", as_stored),
    "vllm": Engine("vLLM", as_stored),
    "llama.cpp": Engine("llama.cpp", as_stored),
}
