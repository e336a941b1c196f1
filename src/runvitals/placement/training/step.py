"""Runs a model's forward and backward pass on fake tensors, which have sizes but no memory."""

import inspect
import logging
import warnings
from collections import Counter
from functools import cache, partial
from importlib import import_module
from typing import Any
from unittest import mock

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils.checkpoint import checkpoint

from runvitals.core.errors import CannotDo, InputError, reason_for
from runvitals.placement.config import config_of
from runvitals.placement.empty_model import empty_model, untie_head
from runvitals.placement.training.kernels import WithoutValues, kernels_of
from runvitals.placement.training.ledger import Ledger
from runvitals.placement.training.ways import Recipe, Trace, Tracer, Unit

# On fake tensors Transformers cannot see that a row is one sequence, and would build a mask.
_FINDS_PACKING = "transformers.masking_utils.find_packed_sequence_indices"


def tracer(settings: Any, device: str) -> Tracer:
    """`settings` is a config.json, and `device` a kind, such as `cuda`."""
    logging.getLogger(FakeTensorMode.__module__).disabled = True  # it logs what it also raises
    build = cache(lambda lora_rank: _FakeModel(settings, lora_rank, device))

    @cache
    def trace(recipe: Recipe, checkpointing: bool) -> Trace:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return build(recipe.lora_rank).trace(recipe, checkpointing)
        except (InputError, CannotDo, ImportError):
            raise
        except Exception as error:  # a model's own code may raise anything
            cause = " ".join(reason_for(error).split())
            if 0 < (longest := config_of(settings, "").max_position_embeddings) < recipe.context:
                cause = f"its config gives it only {longest} positions; {cause}"
            step = f"a training step with a context of {recipe.context}"
            raise CannotDo(f"the model cannot run {step} on fake tensors ({cause:.200})") from None

    return trace


class _FakeModel:
    def __init__(self, settings: Any, lora_rank: int, device: str) -> None:
        self._model = model = empty_model(settings, dtype=torch.float32).train()
        if (takes := model.main_input_name) != "input_ids":
            raise InputError(f"--train counts models of text, and this one takes {takes}")
        untie_head(model, settings)
        self._device = device
        self._rounds = {layer: n for each in _stacks(model) for layer, n in _rounds(each).items()}
        if lora_rank:
            peft = import_module("peft")
            # Llama 4's router is a linear layer that returns a tuple, which PEFT cannot adapt.
            routers = [
                name
                for name, each in model.named_modules()
                if isinstance(each, torch.nn.Linear) and type(each).__name__.endswith("Router")
            ]
            lora = peft.LoraConfig(
                r=lora_rank, target_modules="all-linear", exclude_modules=routers
            )
            with torch.device("meta"):
                peft.get_peft_model(model, lora)
        skipped = {each for layer, n in self._rounds.items() if not n for each in layer.modules()}
        self._modules = [module for module in model.modules() if module not in skipped]

    def trace(self, recipe: Recipe, checkpointing: bool) -> Trace:
        mode = FakeTensorMode(allow_non_fake_inputs=True)
        with mode, WithoutValues(), mock.patch(_FINDS_PACKING, return_value=None, create=True):
            tensors = self._make_fake(recipe)
            self._ledger = ledger = Ledger(tensors)
            self._output: Any = None
            for each in tensors:
                if each.requires_grad:
                    each.register_post_accumulate_grad_hook(ledger.take_gradient)
            for layer in self._rounds:
                layer.forward = partial(self._run_layer, layer, checkpointing)
            with ledger:
                with torch.autocast("cpu", torch.bfloat16, enabled=recipe.precision == "mixed"):
                    loss, self._output = self._loss(recipe), None
                    ledger.clear_autocast_cache()
                loss.backward()
        layers = [_unit(layer, recipe) for layer in self._rounds]
        attention = self._model.config._attn_implementation
        return Trace(_unit(self._model, recipe), layers, ledger.moments, attention)

    def _make_fake(self, recipe: Recipe) -> list[Any]:
        fakes: dict[Any, Any] = {}  # so that tied weights stay one tensor
        for module in self._modules:
            for name, each in list(module.named_parameters(recurse=False, remove_duplicate=False)):
                fake = torch.empty(each.shape, dtype=_dtype(each, recipe))
                fake = fakes.setdefault(each, torch.nn.Parameter(fake, each.requires_grad))
                setattr(module, name, fake)
            for name, each in list(module.named_buffers(recurse=False, remove_duplicate=False)):
                fake = fakes.setdefault(each, torch.empty(each.shape, dtype=each.dtype))
                setattr(module, name, fake)
        return list(fakes.values())

    def _loss(self, recipe: Recipe) -> Any:
        tokens = torch.zeros(recipe.batch, recipe.context, dtype=torch.long)
        labels = tokens[:, 0] if "SequenceClassification" in type(self._model).__name__ else tokens
        takes = inspect.signature(self._model.forward).parameters
        given = {"labels": labels, "use_cache": False}
        # The loss comes first. A model without a head has its hidden state there.
        return self._model(tokens, **{key: given[key] for key in given if key in takes})[0].sum()

    def _run_layer(self, layer: Any, checkpointing: bool, /, *args: Any, **kwargs: Any) -> Any:
        """A layer that is counted with another is not run, and passes on the output before it."""

        def forward(*args: Any) -> Any:
            with kernels_of(self._device):  # in here, since checkpointing calls this again
                return type(layer).forward(layer, *args, **kwargs)

        if times := self._rounds[layer]:
            self._ledger.repeat(times)
            run = partial(checkpoint, forward, use_reentrant=False) if checkpointing else forward
            self._output = run(*args)
            hidden = self._output if torch.is_tensor(self._output) else self._output[0]
            if hidden.requires_grad:
                hidden.register_hook(lambda _: self._ledger.repeat(times))
        return self._output


def _stacks(module: Any) -> list[Any]:
    """The outermost lists of layers: an encoder's, a decoder's or a vision tower's."""
    if isinstance(module, torch.nn.ModuleList):
        return [module] if len(module) and all(list(each.children()) for each in module) else []
    return [stack for child in module.children() for stack in _stacks(child)]


def _rounds(stack: Any) -> dict[Any, int]:
    """How many layers each stands for. Only the first, the last and one of each kind are run."""
    kinds = [_kind(layer) for layer in stack]
    kinds[0], kinds[-1] = "first", "last"
    counts = Counter(kinds)
    return {layer: counts.pop(kind, 0) for layer, kind in zip(stack, kinds, strict=True)}


def _kind(layer: Any) -> object:
    settings = [
        (name, value)
        for module in layer.modules()
        for name, value in vars(module).items()
        if isinstance(value, bool | str | None)  # such as whether its attention slides
    ]
    return *settings, *((name, each.shape) for name, each in layer.named_parameters())


def _dtype(parameter: Any, recipe: Recipe) -> Any:
    if not parameter.is_floating_point():
        return parameter.dtype
    is_adapter = recipe.lora_rank and parameter.requires_grad  # PEFT keeps those in float32
    return torch.bfloat16 if recipe.precision == "bf16" and not is_adapter else torch.float32


def _unit(module: Any, recipe: Recipe) -> Unit:
    sizes = {each: each.numel() * _dtype(each, recipe).itemsize for each in module.parameters()}
    return Unit(sum(sizes.values()), sum(sizes[each] for each in sizes if each.requires_grad))
