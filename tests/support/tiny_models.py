"""Models built from Transformers' config classes, and what they really hold."""

import weakref

import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

torch.set_num_threads(1)  # threads only wait for each other on tensors this small


def saved(family, settings):
    config = transformers.AutoConfig.for_model(family, **settings)
    kind = "Seq2SeqLM" if config.is_encoder_decoder else "CausalLM"
    model = getattr(transformers, f"AutoModelFor{kind}").from_config(config, dtype=torch.bfloat16)
    model.save_pretrained("m")
    return model.eval()


@torch.no_grad()
def cache_after(model, tokens, batch=1, **options):
    """The cache after one pass over a prompt."""
    prompt = torch.randint(3, 128, (batch, tokens))
    options |= {"decoder_input_ids": prompt} if model.config.is_encoder_decoder else {}
    output = model(prompt, use_cache=True, **options)
    return next(value for value in output.values() if isinstance(value, transformers.Cache))


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(each)
    elif type(value).__module__.startswith("transformers"):
        yield from tensors_in(vars(value))


def allocated(value):
    """The bytes of the storages, which a view keeps whole."""
    storages = [each.untyped_storage() for each in tensors_in(value)]
    return sum({each.data_ptr(): each.nbytes() for each in storages}.values())


class Peak(TorchDispatchMode):
    """The most bytes that were alive at once, of the tensors made within it."""

    def __init__(self, model):
        super().__init__()
        self.seen = weakref.WeakSet(each.untyped_storage() for each in model.state_dict().values())
        self.alive = self.bytes = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        for storage in (each.untyped_storage() for each in tensors_in(result)):
            if storage not in self.seen:
                self.seen.add(storage)
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, count):
        self.alive += count
        self.bytes = max(self.bytes, self.alive)


def peak_of_generating(model, tokens, batch=1, **options):
    prompt = torch.randint(3, 128, (batch, tokens))
    with Peak(model) as peak:
        model.generate(prompt, max_new_tokens=2, min_new_tokens=2, **options)
    return peak.bytes
