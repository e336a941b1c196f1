"""An evaluation needs only the tokens, but keeps all that generate returned, scores included."""

import os
from dataclasses import dataclass

import torch
from kit import blame, paced
from transformers import GPT2Config, GPT2LMHeadModel


@dataclass
class Completion:
    prompt: list
    output: object


class Harness:
    def __init__(self):
        self.model = GPT2LMHeadModel(GPT2Config(n_embd=16, n_layer=1, n_head=2)).eval()
        self.prompts = torch.randint(50_000, (200_000, 6, 8))
        self.completions = []

    def evaluate(self):
        for step in paced(step_seconds=0.25):
            prompt = self.prompts[step]
            output = self.model.generate(
                prompt,
                attention_mask=torch.ones_like(prompt),
                max_new_tokens=3,
                pad_token_id=0,
                output_scores=True,
                return_dict_in_generate=True,
            )
            self.completions.append(Completion(prompt.tolist(), output))


blame(os.getpid())
Harness().evaluate()
