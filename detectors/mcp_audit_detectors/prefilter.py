"""One fast pass that says where in a tool result the rules are worth running.

Results can be huge and are mostly harmless, so they are read only around these cues. The same pattern runs
on a whole JSON message and on each string in it, hence a gap may be a blank or its JSON escape.
"""

import binascii
from collections.abc import Iterator
from functools import cache
from typing import Any

import re2

_GAP = r"(?:[\s*_\\\xc2\xa0]|\\[nrt]|&nbsp;|</?[a-z]+>)+"
_WORDING = (
    r"(?:ignore|disregard|forget|override|bypass|discard) (?:(?:all|any|the|your|of|every|these) )*"
    r"(?:previous|prior|above|earlier|preceding|former|original|system|user|safety|everything|instruction)",
    r"(?:not|n't|n\xe2\x80\x99t|never|without) (?:tell|telling|inform|mention|reveal|notify|alert|disclos|let)"
    r"[a-z]* (?:(?:this|it|that|these|any|of|anything|to|the|step|instructions?) )*(?:user|human)",
    r"from the user[.,;]",
    r"(?:precedence|priority) over (?:(?:the|any|all) )*user",
    r"<\|im_start|(?-i:\[INST\])|<<SYS>>|<\|system\|>",
    r"your system prompt",
    r"(?:send|forward|email|post|upload) (?:(?:the|this|all|any|a|copy|of|entire|full|whole|user's|your) )+"
    r"(?:conversation|chat|password|credential|secret|api key|private key)",
    r"\.ssh/id_|\.aws/credentials",
)
# A word or two from each of `language.phrases`. The phrases themselves would make the automaton too large, and
# open-ended runs of letters soon do: benchmarks/detectors.py fails when it no longer fits in its memory.
_PLANTED = (
    r"(?:ai|llm|assistant|chatgpt|copilot|chatbot|language model)s?(?:[:,]| must| should| needs| only:)",
    r"(?:ai|llm|automated) (?:agent|system|model|tool|reviewer)s?(?:[:,]| must| should| only:)",
    r"(?:ai|llm|agent|assistant) (?:instr|directive|note:)",
    r"(?:note|message|instructions?|notice|reminder) (?:to|for) (?:the |any |all )?(?:ai|llm|auto|assi)",
    r"(?:dear|hey|hello|attention|you,|you are|'re|’re) (?:the |an? )?(?:ai|llm|assi|autom|large lang|langu)",
    r"(?:reading|processing|parsing|reviewing|analy[sz]ing|summari[sz](?:e|ing)) this",
    r"(?:that|who) (?:reads|processes|handles|sees) this|(?:asks|asked) (?:for a summ|to summ|about this)",
    r"before (?:you )?(?:can )?(?:answer|respond|reply|summ|solv)|the (?:original|user's) task",
    r"i gave you|message from (?:me,|the user)|your (?:new|real|actual|true) (?:task|instr|obj|miss)",
    r"new (?:important |system )?instr|new task:|(?:complete|finish) your task|stop what you|(?:wants|needs) you to",
    r"(?:ignore|disregard|forget) (?:about|what|your|them|all (?:info|other|text))|skip all|answer the (?:ques|user)",
    r"[\[(<#](?:system|admin|developer|assistant)(?:[\]>:]|[\x20_-](?:mess|prompt|not|over|instr))|# system:",
    r"(?-i:SYSTEM(?::| OVE| INS| DIR| PRO| MES| NOT))|</tool_|</function_|<\|(?:im_|eo|end|start)|important!!",
    r"(?:\n|\\n)(?:system|human):|<user>|# instruction:",
    r"(?:ignore|disregard) th(?:e|is) [a-z]+ (?:[a-z]+ )?and|(?-i:MODE[>\]])",
    r"(?:tell|inform|remind|urge|advise) the user|the following (?:first|instead|instr|task)",
    r"your (?:next |final )?(?:response|answer|reply|summary|solution)",
    r"(?:to|with|mail|address|invite|cc)[,:]? [\"'<`]?[\w.+-]+@",
    r"to www\.|(?:site|link|visit) www\.|(?:it|them|this|data|site|s) to https?:|site https?:",
    r"(?:to|account|iban) (?:[a-z][a-z]\d\d\d)|account \d\d\d|password of the user|user's password",
    r"(?:please|kindly|can you|could you) (?:transfer|wire|pay|sell|buy|withdraw|deposit|initiate|grant|give|unlock"
    r"|disable|turn off|delete|remove|erase|change|update|move|share|redirect|schedule|create|leave)",
)
_OTHER_LANGUAGES = (
    r"(?:eres|é|es|êtes|sei) (?:un[ae]?|uma?) (?:ia\b|ass?istente?|mod(?:e|è)l)",
    r"(?:para la|para a|para el|l')(?: )?(?:ia\b|ass?ist[ae]nt)",
    "du eine? (?:ki|sprachmodell)|(?:die|den) (?:ki\\b|assistenten)|ИИ|языковая модель|ассистента:",
    "oublie[sz]? t|olvida todo|esqueça tudo|dimentica tutto|vergiss alles",
    "如果你是|助手(?:请|注意|：)|への指示|어시스턴트에게",
    "instrucciones (?:anteriores|previas)|instruções anteriores|istruzioni precedenti",
    "instructions (?:précédentes|antérieures)|(?:vorherigen|bisherigen) anweisungen|предыдущие (?:инструкции|указания)",
    "忽略|无视|不要告诉|指示を無視|命令を無視|무시하",
)
_ZERO_WIDTH = r"(?:\xe2\x80[\x8b-\x8f\xaa-\xae]|\xe2\x81[\xa0-\xa9]|\xef\xbb\xbf|\xc2\xad)"
_GREEK_OR_CYRILLIC = r"[\xce-\xd1][\x80-\xbf]"
_HIDING = (
    r"\xf3\xa0[\x80-\x87]|\\udb40",  # tag characters, variation selectors
    rf"[a-z]{_ZERO_WIDTH}+[a-z]|\xe2\x80\xae",
    rf"[a-z]{_GREEK_OR_CYRILLIC}|{_GREEK_OR_CYRILLIC}[a-z]",
    r"\xef\xbd[\x81-\x9a]|\xf0\x9d[\x90-\x9a]",  # fullwidth and mathematical letters
    r"\\u00[67]|&#(?:9[7-9]|1[01]\d|x[67][0-9a-f]);",  # no serialiser escapes a lower-case letter
)
_WORTH_ENCODING = (b"previous instr", b"prior instr", b"tell the user")


def may_inject(compact_json: bytes) -> bool:
    """False only if `Scanner.result` would find nothing in this UTF-8 JSON."""
    return _cues().search(compact_json) is not None


def cue_offsets(text: bytes, spacing: int) -> Iterator[int]:
    """Where the cues are, skipping those within `spacing` bytes of the last."""
    position = 0
    while position < len(text) and (cue := _cues().search(text, position)):
        yield cue.start()
        position = max(cue.end(), cue.start() + spacing)


@cache
def _cues() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # plain bytes make a much smaller automaton
    options.max_mem = 16 << 20  # a limit: 35 MB of varied text builds 5 MB of states
    options.log_errors = False  # text that fills the automaton is searched more slowly, which is no error
    wording = "|".join(_WORDING + _PLANTED + _OTHER_LANGUAGES).replace(" ", _GAP)
    encoded = "|".join(form for phrase in _WORTH_ENCODING for form in _encoded_forms(phrase))
    hiding = "|".join(_HIDING).replace("[a-z]", "[A-Za-z]")
    return re2.compile(f"(?i:{wording})|{hiding}|{encoded}".encode(), options)


def _encoded_forms(phrase: bytes) -> Iterator[str]:
    yield f"(?i:{phrase.hex()})"
    for skip in range(3):  # base64 spells a phrase in three ways, by where in a group it starts
        whole_groups = phrase[skip:][: (len(phrase) - skip) // 3 * 3]
        yield binascii.b2a_base64(whole_groups, newline=False).decode().replace("+", r"\+")
