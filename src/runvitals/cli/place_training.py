"""`place --train`: plans for the memory of a training step."""

import argparse
from collections.abc import Iterator
from typing import Any

from runvitals.cli.cluster_arguments import age_notes, read_cluster_or_this_machine
from runvitals.cli.common import print_json, ranged
from runvitals.core.errors import InputError, missing_extra
from runvitals.placement.capacity import find_places
from runvitals.placement.cards import Cards
from runvitals.placement.config import config_of
from runvitals.placement.model_files import read_model
from runvitals.placement.training.plan import (
    LORA_RANK,
    MALLOC_GROWTH,
    MALLOC_SETTING,
    TrainingPlan,
    plan_training,
    without_slices,
)
from runvitals.placement.training.ways import Recipe


def add_training_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("training").add_argument
    add("--train", choices=["full", "lora"], help="plan for steps of --batch and --context")
    about = "mixed keeps float32 weights (default: mixed, and bf16 for LoRA)"
    add("--precision", choices=["mixed", "bf16", "fp32"], help=about)
    add("--lora-rank", type=ranged(int, 1, 2**14), metavar="N", help=f"(default: {LORA_RANK})")


def check_training(options: argparse.Namespace) -> None:
    if options.lora_rank and options.train != "lora":
        raise InputError("--lora-rank needs --train lora")
    if not options.train:
        if options.precision:
            raise InputError("--precision needs --train")
        return
    if options.model is None or options.size is not None or options.layers is not None:
        raise InputError("--train needs --model, since --size does not tell the activations")
    if not options.context:
        raise InputError("--train needs --context, the tokens in each sequence")
    for_serving = {
        "--emit": options.emit,
        f"--engine {options.engine}": options.engine not in (None, "transformers"),
        "--cache-type": options.cache_type,
        "--prefill-chunk": options.prefill_chunk,
        "--parallel tensor": options.parallel == "tensor",
    }
    for flag in filter(for_serving.get, for_serving):
        raise InputError(f"{flag} is for inference, and does not go with --train")


def place_training(options: argparse.Namespace) -> int:
    shape = read_model(options.model, options.timeout)
    if shape.format == "gguf":
        raise InputError("GGUF is for inference; give --train the model that it was made from")
    rank = (options.lora_rank or LORA_RANK) if options.train == "lora" else 0
    precision = options.precision or ("bf16" if rank else "mixed")
    recipe = Recipe(options.batch or 1, options.context, precision, rank)
    nodes = read_cluster_or_this_machine(options)
    places, excluded = find_places(nodes, options.on, options.reserve, options.max_memory)
    places, slices = without_slices(places, Cards(nodes))
    device = places[0].device.partition(":")[0] if places else "cpu"
    try:
        from runvitals.placement.training.step import tracer

        trace = tracer(shape.settings, device)
        plan = plan_training(trace, recipe, len(shape.weights), places)
    except ImportError as error:
        raise missing_extra(error, "train") from None
    plan.excluded, plan.notes = excluded + slices, list(_notes(plan, shape.settings, device))
    if options.json:
        print_json(plan)
    else:
        from runvitals.views.plan import model_name
        from runvitals.views.training_plan import print_training_plan

        print_training_plan(plan, model_name(options.model, shape.hub), age_notes(options))
    return 0 if plan.fits else 1


def _notes(plan: TrainingPlan, settings: Any, device: str) -> Iterator[str]:
    if device == "cpu":
        risk = ", and the job may be killed" * plan.needs_malloc_setting
        growth = f"glibc's malloc can take the peak to {MALLOC_GROWTH} times this"
        yield f"set {MALLOC_SETTING} for the job, or {growth}{risk}"
    config = config_of(settings, "the model")
    if config.quantization_config:
        yield "its weights are stored quantised, and are counted unpacked; QLoRA takes less"
    if 0 < (longest := config.max_position_embeddings) < plan.training.context:
        yield f"its config gives it only {longest} positions"
