"""The official SDKs as clients."""

import anthropic
import openai


def sdk_answers(url, text="Hello"):
    """Each dialect's answer, whole and then streamed."""
    messages = [{"role": "user", "content": text}]
    claude = anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0)
    gpt = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0)
    yield claude.messages.create(model="auto", max_tokens=99, messages=messages).content[0].text
    with claude.messages.stream(model="auto", max_tokens=99, messages=messages) as stream:
        yield stream.get_final_text()
    yield gpt.chat.completions.create(model="auto", messages=messages).choices[0].message.content
    with gpt.chat.completions.stream(model="auto", messages=messages) as stream:
        yield stream.get_final_completion().choices[0].message.content
    yield gpt.responses.create(model="auto", input=text).output_text
    with gpt.responses.stream(model="auto", input=text) as stream:
        yield stream.get_final_response().output_text
