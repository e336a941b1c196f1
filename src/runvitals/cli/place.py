"""Split a model's layers over a cluster's memory, or say how much is missing."""

import argparse

from runvitals.cli.cluster_arguments import (
    add_cluster_arguments,
    age_notes,
    read_cluster_or_this_machine,
)
from runvitals.cli.common import print_json, ranged, size_argument
from runvitals.cli.place_training import add_training_arguments, check_training, place_training
from runvitals.cli.say import say
from runvitals.cluster.state import Node
from runvitals.core.errors import InputError
from runvitals.core.units import size
from runvitals.placement.emit import check_form, emit
from runvitals.placement.engine import CACHE_TYPES, Engine, Workload, as_stored
from runvitals.placement.engines import ENGINES
from runvitals.placement.model_files import read_model
from runvitals.placement.plan import Plan, label
from runvitals.placement.request import PlanRequest, place_on_cluster
from runvitals.placement.shape import Shape, equal_layers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cluster_arguments(parser)
    add = parser.add_argument_group("the model").add_argument
    add("--model", help="a folder, safetensors, GGUF or config.json, or ORG/NAME on the Hub")
    add("--size", type=size_argument, help="or its size in memory, such as 52GiB")
    add("--layers", type=int, metavar="N", help="and its number of equal layers")
    add("--context", type=ranged(int, 1, 10**9), metavar="N", help="tokens in the KV cache")
    add("--batch", type=ranged(int, 1, 10**6), metavar="N", help="sequences of that length")
    about = "what will run it (default: that of --emit, llama.cpp for GGUF, or else transformers)"
    add("--engine", choices=list(ENGINES), help=about)
    add("--cache-type", choices=list(CACHE_TYPES), help="quantise the KV cache")
    about = "tokens of a prompt that Transformers reads at a time (default: all)"
    add("--prefill-chunk", type=ranged(int, 1, 10**9), metavar="N", help=about)
    add_training_arguments(parser)
    add = parser.add_argument_group("the plan").add_argument
    about = "auto: GPUs if any node has one"
    add("--on", choices=["auto", "gpu", "cpu"], default="auto", help=about)
    add("--parallel", choices=["pipeline", "tensor"], default="pipeline")
    usual = "a tenth of measured memory, and 1 GiB or more on a GPU"
    about = f"to keep free in each place (default: {usual})"
    add("--reserve", type=size_argument, metavar="SIZE", help=about)
    add("--max-memory", type=size_argument, metavar="SIZE", help="the most to put in any one place")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print JSON")
    add("--emit", choices=["accelerate", "vllm", "llama.cpp"], help="print a setting")


def main(options: argparse.Namespace) -> int:
    if options.max_memory == 0:
        raise InputError("--max-memory 0 leaves no room for anything")
    check_training(options)
    if options.train:
        return place_training(options)
    request = _request(options)
    if options.emit:
        check_form(options.emit, options.parallel, request.shape)
    nodes = read_cluster_or_this_machine(options)
    plan, bill = place_on_cluster(request, nodes)
    for note in age_notes(options) if options.json or options.emit else ():
        say(note)
    if options.json:
        print_json(plan)
    elif options.emit:
        _emit(options.emit, plan, request, nodes)
    else:
        from runvitals.views.plan import print_plan

        print_plan(plan, bill, request, options.model, age_notes(options))
    return 0 if plan.fits else 1


def _request(options: argparse.Namespace) -> PlanRequest:
    typed = [options.size is not None, options.layers is not None]
    if any(typed) if options.model is not None else not all(typed):
        raise InputError("give either --model, or both --size and --layers")
    for name in ("batch", "cache_type", "prefill_chunk"):
        if getattr(options, name) and not options.context:
            raise InputError(
                f"--{name.replace('_', '-')} sizes the KV cache, so it needs --context"
            )
    if all(typed):
        shape = equal_layers(options.size, options.layers)
    else:
        shape = read_model(options.model, options.timeout)
    if options.context and not shape.cache:
        raise InputError("--context needs a --model whose config.json or header gives its heads")
    engine = _engine(options, shape)
    if options.cache_type not in (None, *engine.cache_types):
        known = " or ".join(engine.cache_types) or "none"
        raise InputError(f"{engine.name} has no {options.cache_type} cache; it has {known}")
    if options.prefill_chunk and engine is not ENGINES["transformers"]:
        raise InputError(f"--prefill-chunk is for Transformers, not {engine.name}")
    sizing = options.context or 0, options.batch or 1, options.cache_type
    workload = Workload(*sizing, prefill_chunk=options.prefill_chunk)
    return PlanRequest(
        shape, engine, workload, options.parallel, options.on, options.reserve, options.max_memory
    )


def _engine(options: argparse.Namespace, shape: Shape) -> Engine:
    implied = "transformers" if options.emit == "accelerate" else options.emit
    if options.engine and implied not in (None, options.engine):
        raise InputError(f"--emit {options.emit} is not for --engine {options.engine}")
    if shape.format is None:
        if options.engine:
            raise InputError("--engine needs a --model; --size is taken as it is")
        return Engine("", as_stored)
    usual = "llama.cpp" if shape.format == "gguf" else "transformers"
    return ENGINES[options.engine or implied or usual]


def _emit(form: str, plan: Plan, request: PlanRequest, nodes: list[Node]) -> None:
    for each in plan.excluded:
        say(f"{label(each)} is excluded: {each.reason}")
    for note in plan.notes:
        say(note)
    if not plan.fits:
        advice = f"; what would fit: {', or '.join(plan.would_fit)}" * bool(plan.would_fit)
        say(f"it does not fit, by {size(plan.short_bytes)}: {plan.reason}{advice}")
        return
    emitted = emit(form, plan, request, nodes)
    print(emitted.line, flush=True)
    for line in emitted.advice:
        say(line)
