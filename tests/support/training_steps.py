"""The peak of real training steps on the CPU, from the allocator's own events."""

import peft
import torch
from torch.profiler import ProfilerActivity, profile


def prepared(model, lora_rank, checkpointing):
    model.train()
    if checkpointing:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if lora_rank:
        model = peft.get_peft_model(
            model, peft.LoraConfig(r=lora_rank, target_modules="all-linear")
        )
    return model


def train(model, batch, context, autocast):
    """Two steps, since the optimizer's state is there only in the second."""
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], fused=True)
    tokens = torch.randint(3, 100, (batch, context))
    for _ in range(2):
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            loss = model(input_ids=tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def peak_growth(work):
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    live = peak = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        live += event.nbytes()
        peak = max(peak, live)
    return peak


def measured_peak(model, batch, context, autocast=False):
    weights = sum(each.nbytes for each in model.parameters())
    return weights + peak_growth(lambda: train(model, batch, context, autocast))
