"""Holds tickd's requests to the makers' types, and has their clients send them to the mock and read its replies."""

import collections.abc
import json
import sys
import types
import typing
from pathlib import Path

import anthropic
import chats
import dotenv
import openai
import stripe
import typing_extensions
from anthropic.types import message_create_params
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params


def misfit(value, kind, path):
    """Why the value is not of this type, or None. A field that the type lacks is a misfit too."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        reasons = [misfit(value, choice, path) for choice in inner]
        return max(reasons, key=len) if all(reasons) else None
    if origin is typing.Literal:
        fits = value in inner
    elif typing_extensions.is_typeddict(kind) and isinstance(value, dict):
        fields = typing_extensions.get_type_hints(kind)
        marked = typing_extensions.get_type_hints(kind, include_extras=True)
        required = {name for name in marked if typing.get_origin(marked[name]) is typing.Required}
        if wrong := (value.keys() - fields.keys()) | (required - value.keys()):
            return f"{path}: {wrong} missing or unknown"
        return next(filter(None, (misfit(value[name], fields[name], f"{path}.{name}") for name in value)), None)
    elif origin in (list, collections.abc.Iterable) and isinstance(value, list):
        return next(filter(None, (misfit(item, inner[0], f"{path}[]") for item in value)), None)
    elif origin is dict:
        fits = isinstance(value, dict)
    else:
        fits = kind in (object, type(value)) or (kind is float and isinstance(value, int))
    return None if fits else f"{path}: {value!r} does not fit"


def chat(url, body, stream):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="made-up", _strict_response_validation=True)
    if stream:
        state = ChatCompletionStreamState()
        for chunk in client.chat.completions.create(**body, stream=True):
            state.handle_chunk(chunk)
        reply = state.get_final_completion()
    else:
        reply = client.chat.completions.create(**body)
    assert reply.usage.completion_tokens == 10
    message = reply.choices[0].message
    return message.content or message.tool_calls[0].function.name


def responses(url, body, stream):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="made-up", _strict_response_validation=True)
    if stream:
        with client.responses.stream(**body) as events:
            reply = events.get_final_response()
    else:
        reply = client.responses.create(**body)
    assert reply.usage.output_tokens == 10
    return reply.output_text or reply.output[-1].name


def messages(url, body, stream):
    client = anthropic.Anthropic(base_url=url, api_key="made-up", _strict_response_validation=True)
    if stream:
        with client.messages.stream(**body) as events:
            reply = events.get_final_message()
    else:
        reply = client.messages.create(**body)
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (100, 10)
    last = reply.content[-1]
    return last.text if last.type == "text" else last.name


FORMATS = {
    "openai": (completion_create_params.CompletionCreateParams, chat),
    "responses": (response_create_params.ResponseCreateParams, responses),
    "anthropic": (message_create_params.MessageCreateParams, messages),
}

if sys.argv[1] == "dotenv":
    print(json.dumps(dotenv.dotenv_values(".env")))
elif sys.argv[1] == "stripe":
    print(stripe.WebhookSignature.generate_signature_header(sys.argv[2], sys.argv[3]))
elif sys.argv[1] in ("telegram", "slack"):
    getattr(chats, f"check_{sys.argv[1]}")(sys.argv[2], json.loads(Path("requests.json").read_text()))
else:
    request_type, send = FORMATS[sys.argv[1]]
    for request in json.loads(Path("requests.json").read_text()):
        assert not (why := misfit(request, request_type, "request")), why
        assert misfit(request | {"made_up": 1}, request_type, "request")
        streams = request.pop("stream", False)
        print(send(sys.argv[2], request, streams))
