"""Has the chats' own packages send tickd's posts to the mocks again, and read what the mocks say that people did."""

import asyncio
import queue

import telegram
from slack_sdk import WebClient
from slack_sdk.models.blocks import Block
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse


async def with_telegram(url, requests):
    async with telegram.Bot("7001:made-up-telegram-token", base_url=f"{url}/bot") as bot:
        kinds = {
            "reply_markup": telegram.InlineKeyboardMarkup,
            "reply_parameters": telegram.ReplyParameters,
            "link_preview_options": telegram.LinkPreviewOptions,
        }
        for request in requests:
            typed = {name: kinds[name].de_json(request[name]) for name in kinds.keys() & request.keys()}
            assert all(value.to_dict() == request[name] and not value.api_kwargs for name, value in typed.items())
            sent = await bot.send_message(**request | typed)
            await bot.edit_message_text("Changed", chat_id=sent.chat_id, message_id=sent.message_id)
        try:
            await bot.send_message(42, "<b>open", parse_mode="HTML")
            raise AssertionError("the mock took a tag that is not closed")
        except telegram.error.BadRequest:
            pass
        updates = await bot.get_updates()
        for update in updates:
            assert update.effective_user.id == 42 and not update.api_kwargs
            if update.callback_query:
                print("tap", update.callback_query.data.split(":")[1])
                await update.callback_query.answer("Done.")
            elif update.message.reply_to_message:
                print("reply", update.message.text)
            else:
                (command,) = update.message.parse_entities([telegram.MessageEntity.BOT_COMMAND]).values()
                print("command", command.removeprefix("/").removesuffix(bot.name))
        assert not await bot.get_updates(offset=updates[-1].update_id + 1)


def check_telegram(url, requests):
    asyncio.run(with_telegram(url, requests))


def check_slack(url, requests):
    web = WebClient("xoxb-made-up-bot-token", base_url=f"{url}/")
    mention = f"<@{web.auth_test()['user_id']}> "
    for request in requests:
        for block in request.get("blocks", []):
            assert Block.parse(block).to_dict() == block
        sent = web.chat_postMessage(**request)
        web.chat_update(channel=sent["channel"], ts=sent["ts"], text="Changed")
    heard = queue.Queue()
    socket = SocketModeClient("xapp-made-up-app-token", web_client=web, concurrency=1)
    socket.socket_mode_request_listeners.append(lambda _, envelope: heard.put(envelope))
    socket.connect()
    while True:
        envelope = heard.get(timeout=30)
        socket.send_socket_mode_response(SocketModeResponse(envelope.envelope_id))
        event = envelope.payload.get("event", {})
        if envelope.type == "interactive":
            print("tap", envelope.payload["actions"][0]["value"].split(":")[1])
        elif event["type"] == "app_mention":
            print("command", event["text"].removeprefix(mention))
            break
        elif "thread_ts" in event:
            print("reply", event["text"])
    socket.close()
