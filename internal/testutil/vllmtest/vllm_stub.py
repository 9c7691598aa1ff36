"""A plugin that runs `vllm serve` 0.10.2 with no GPU and no weights.

`python vllm_stub.py DIR` makes a model folder that also holds the plugin's entry
points. With that folder and this one on PYTHONPATH, serve it with
`--distributed-executor-backend vllm_stub.Executor`. $STUB_BEHAVIOUR names the
JSON of a vllmtest.Behaviour, which is read at each step.
"""

import importlib.util
import json
import os
import random
import sys
import time
from pathlib import Path
from pydoc_data.topics import topics
from unittest import mock

VOCABULARY = 2048
KV_BLOCKS = 8192


def write_model(folder):
    from tokenizers import ByteLevelBPETokenizer

    plugin = folder / "vllm_stub-0.dist-info"
    plugin.mkdir(parents=True)
    (plugin / "METADATA").write_text("Metadata-Version: 2.1\nName: vllm-stub\nVersion: 0\n")
    (plugin / "entry_points.txt").write_text(
        "[vllm.platform_plugins]\nstub = vllm_stub:platform\n[vllm.general_plugins]\nstub_model = vllm_stub:register\n"
    )
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(topics.values(), vocab_size=VOCABULARY, special_tokens=["<|end|>"], show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    tokenizer_config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": "<|end|>",
        "chat_template": "{% for m in messages %}{{ m.role }}: {{ m.content }}<|end|>{% endfor %}assistant:",
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer_config))
    config = {
        "architectures": ["StubForCausalLM"], "model_type": "llama", "torch_dtype": "float32",
        "vocab_size": VOCABULARY, "eos_token_id": 0, "max_position_embeddings": 32768,
        "hidden_size": 64, "num_attention_heads": 1, "num_hidden_layers": 1,
    }
    (folder / "config.json").write_text(json.dumps(config))


def platform():
    # vLLM imports these, but needs them only for n-gram speculation and for the http_* series.
    for name in ("numba", "prometheus_fastapi_instrumentator"):
        if name not in sys.modules and not importlib.util.find_spec(name):
            sys.modules[name] = mock.MagicMock(__spec__=mock.Mock())
    return "vllm_stub.Platform"


def register():
    import torch
    from vllm import ModelRegistry

    class StubForCausalLM(torch.nn.Module):  # inspected, never built
        def __init__(self, vllm_config, prefix=""): ...
        def forward(self, input_ids, positions): ...
        def compute_logits(self, hidden_states, sampling_metadata): ...

    ModelRegistry.register_model("StubForCausalLM", StubForCausalLM)


def platform_class():
    from vllm.platforms.cpu import CpuPlatform

    class Platform(CpuPlatform):
        def is_sleep_mode_available(self):
            return True

        @classmethod
        def check_and_update_config(cls, config):
            config.cache_config.block_size = config.cache_config.block_size or 16

    return Platform


def behave(tokens):
    """Takes as long as a step of so many tokens should."""
    while True:
        behaviour = json.loads(Path(os.environ["STUB_BEHAVIOUR"]).read_text())
        if not behaviour["hang"]:
            break
        time.sleep(0.1)
    if behaviour["die"]:
        raise RuntimeError("the stub was told to die")
    if tokens:
        time.sleep(behaviour["step_ms"] / 1e3 + tokens * behaviour["token_us"] / 1e6)


def executor_class():
    import torch
    from vllm.v1.executor.abstract import Executor as Base
    from vllm.v1.kv_cache_interface import FullAttentionSpec
    from vllm.v1.outputs import ModelRunnerOutput

    class Executor(Base):
        uses_ray = False

        def _init_executor(self):
            self.lengths = {}  # each request's prompt and output tokens so far
            vocabulary = json.loads(Path(self.model_config.model, "tokenizer.json").read_text())["model"]["vocab"]
            # Whole words, which begin with the mark of a space, so that each token is a chunk of a stream.
            self.words = [i for word, i in vocabulary.items() if word[0] == "\u0120" and word[1:].isascii() and word[1:].isalpha()]

        def check_health(self): ...

        def collective_rpc(self, method, timeout=None, args=(), kwargs=None):
            spec = FullAttentionSpec(self.cache_config.block_size, 1, 64, torch.float32, False)
            answers = {
                "get_kv_cache_spec": {"layer.0": spec},
                "determine_available_memory": KV_BLOCKS * spec.page_size_bytes,
                "get_supported_tasks": ("generate",),
            }
            return [answers.get(method)]

        def execute_model(self, step):
            behave(step.total_num_scheduled_tokens)
            for request in step.finished_req_ids:
                self.lengths.pop(request, None)
            computed = dict(zip(step.scheduled_cached_reqs.req_ids, step.scheduled_cached_reqs.num_computed_tokens))
            for new in step.scheduled_new_reqs:
                self.lengths[new.req_id] = len(new.prompt_token_ids)
                computed[new.req_id] = new.num_computed_tokens
            sampled = {}
            for request, tokens in step.num_scheduled_tokens.items():
                is_prefilled = computed[request] + tokens >= self.lengths[request]
                sampled[request] = [random.choice(self.words)] if is_prefilled else []
                self.lengths[request] += len(sampled[request])
            return ModelRunnerOutput(
                req_ids=list(sampled), req_id_to_index={request: i for i, request in enumerate(sampled)},
                sampled_token_ids=list(sampled.values()), logprobs=None, prompt_logprobs_dict={}, pooler_output=[],
            )

    return Executor


def __getattr__(name):
    """Defines the two classes on first use, because vLLM loads this module while it is itself half imported."""
    makers = {"Platform": platform_class, "Executor": executor_class}
    if name not in makers:
        raise AttributeError(name)
    cls = makers[name]()
    cls.__qualname__ = name  # so that it can be pickled
    globals()[name] = cls
    return cls


if __name__ == "__main__":
    write_model(Path(sys.argv[1]))
