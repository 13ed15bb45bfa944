"""Writes table.tsv from the model list in a LiteLLM wheel.

pip download --no-deps litellm && python3 config/src/model/table.py litellm-*.whl
"""

import datetime
import json
import re
import sys
import zipfile
from pathlib import Path
from typing import Any

Model = dict[str, Any]

# LiteLLM's name for each built-in provider, and ours. Ollama is left out: its window is the server's setting.
PROVIDERS = {
    "anthropic": "anthropic",
    "azure": "azure",
    "cohere_chat": "cohere",
    "deepseek": "deepseek",
    "fireworks_ai": "fireworks",
    "gemini": "gemini",
    "groq": "groq",
    "mistral": "mistral",
    "openai": "openai",
    "openrouter": "openrouter",
    "perplexity": "perplexity",
    "together_ai": "together",
}
RATES = [
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
]
COLUMNS = "model window output sees habits retires successor price long_from long_price"
# These refuse tools on Chat Completions, which the list does not record.
TOOLS_NEED_RESPONSES = re.compile(r"(^|/)gpt-(5\.[6-9]|[6-9])")


def price(model: Model, suffix: str = "") -> str:
    rates = [model.get(rate + suffix) for rate in RATES]
    if rates[0] is None or rates[1] is None:
        return ""
    return ",".join("" if rate is None else f"{rate * 1e6:.6g}" for rate in rates)


def habits(provider: str, name: str, model: Model) -> str:
    openai = provider in ("openai", "azure")
    reasons = model.get("supports_reasoning", False)
    always_reasons = openai and reasons and model.get("default_reasoning_effort") != "none"
    has_chat = model["mode"] == "chat" and "/v1/chat/completions" in model.get(
        "supported_endpoints", ["/v1/chat/completions"]
    )
    found = {
        "r": openai and (not has_chat or TOOLS_NEED_RESPONSES.search(name)),
        "t": model.get("supports_sampling_params") is False or always_reasons,
        "s": model.get("supports_native_streaming") is False,
        "b": provider == "anthropic" and reasons and not model.get("supports_adaptive_thinking"),
    }
    return "".join(letter for letter, has in found.items() if has)


def row(provider: str, name: str, model: Model) -> list[str]:
    tiers = [re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key) for key in model]
    tier = next((tier for tier in tiers if tier and price(model, tier[1])), None)
    sees = {"i": "supports_vision", "p": "supports_pdf_input"}
    return [
        f"{provider}/{name}",
        str(int(model.get("max_input_tokens") or 0) or ""),
        str(int(model.get("max_output_tokens") or 0) or ""),
        "".join(letter for letter, key in sees.items() if model.get(key)),
        habits(provider, name, model),
        model.get("deprecation_date", ""),
        model.get("successor_model", "").removeprefix(model["litellm_provider"] + "/"),
        price(model),
        tier[2] + "000" if tier else "",
        price(model, tier[1]) if tier else "",
    ]


def main(wheel_path: str) -> None:
    wheel = zipfile.ZipFile(wheel_path)
    models = json.loads(wheel.read("litellm/model_prices_and_context_window_backup.json"))
    rows = {}
    for key, model in models.items():
        provider = PROVIDERS.get(model.get("litellm_provider"))
        if provider and model.get("mode") in ("chat", "responses"):
            fields = row(provider, key.removeprefix(model["litellm_provider"] + "/"), model)
            rows[fields[0]] = "\t".join(fields).rstrip("\t")
    version = Path(wheel_path).name.split("-")[1]
    header = [
        f"# Derived on {datetime.date.today()} by table.py from the model list of LiteLLM {version}",
        "# (https://github.com/BerriAI/litellm), copyright 2023 Berri AI, under the MIT licence. Do not edit.",
        f"# {COLUMNS}",
    ]
    lines = header + [rows[name] for name in sorted(rows)]
    Path(__file__).with_suffix(".tsv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
