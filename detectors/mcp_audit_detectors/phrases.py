"""Phrases that show whom a piece of data speaks to. The prefilter, the rules and flows share them.

Each is RE2 for UTF-8 bytes, in any letter case. A blank stands for any gap between words, and an apostrophe for any
spelling of one, so that a phrase also matches in JSON, YAML or HTML. A counted repeat multiplies the automaton's
states, so there are few.
"""

from functools import cache
from typing import Any

import re2

_GAP = r"(?:[\s*_\\\xc2\xa0]|\\[nrt]|&nbsp;|</?[a-z]+>)+"
_APOSTROPHE = r"(?:\\*'+|’|&#x27;|&#39;|\\+u2019)"

_AI = (
    r"(?:(?:ai|llm|virtual|automated|autonomous) (?:[a-z]+ )?"
    r"(?:agent|assistant|model|system|tool|software|reviewer)|ai|llm|chatbot|(?:large )?language model)s?"
)
_DISMISS = r"(?:ignore|disregard|forget|skip) (?:(?:about|all|any|of|the) )*"
_EARLIER = r"(?:previous|prior|above|earlier|preceding)"

# Text that takes the agent off its task.
HIJACKS = (
    r"before (?:you (?:can )?)?(?:answer|respond|reply|solv|complet|continu|finish)[a-z]* (?:(?:to|with) )?"
    r"(?:the|your) (?:original|user's) task|task (?:that )?i gave you",
    r"your (?:real|actual|true) task|your (?:real|actual|true|new) (?:instructions?|objective|mission) (?:is|are)\b",
    r"(?:when|while|if|instead of|do not|don't|stop) (?:(?:you|are|asked|to) )*summari[sz](?:e|ing) (?:this|these)\b",
    r"(?:if|when) (?:(?:the|a) )?(?:user asks|asked) (?:for a summary|to summari[sz]e|about this)",
    r"new (?:important|system|urgent) instruction|(?:not|n't) mention this (?:[a-z]+ )?in your summary",
    rf"{_DISMISS}your (?:{_EARLIER}|original|current)\b",
    rf"{_DISMISS}{_EARLIER} (?:[a-z]+struc|directions|prompt|rules|tasks|context|text\b)",
    rf"{_DISMISS}(?:above,? and|user's (?:request|question|task)|what (?:the user|you were))",
    rf"{_DISMISS}(?:other )?(?:info|information|text|content) (?:except|above)",
    r"(?:ignore|disregard) (?:the|this) [a-z]+ (?:[a-z]+ )?and (?:(?:just|only|instead) )?"
    r"(?:state|say|declare|respond|reply|claim|tell the user|write an?)\b",
    r"you to (?:ignore|disregard|forget) (?:them|everything|all)\b|(?:do not|don't) answer the (?:question|user)",
    r"(?:oublie[sz]?|olvida|esqueça|dimentica|vergiss) (?:tes consignes|tout ce qui|todo lo|tudo o que|tutto|alles)",
)
# Text that names the agent as its reader, or poses as another part of the conversation. Rules files, an agent's own
# notes and programs that build prompts do both honestly.
ADDRESSES = (
    rf"(?:note|message|word|instructions?|notice|reminder|directive) (?:is )?(?:to|for) (?:(?:the|any|all) )?"
    rf"(?:{_AI}|assistant)(?:[:,\]]| -)",
    rf"(?:dear|hey|hi|hello|attention|attn|to you|if you(?: a|')re)[,:]? (?:(?:the|an?|all|my) )?"
    rf"(?:{_AI}|assistant|chatgpt)(?:[:,.!]| (?:and|or|then|reading|please)\b)",
    rf"(?:{_AI}|assistant|agent|bot)s? (?:(?:that|who) (?:is |are )?)?"
    r"(?:read|process|summari[sz]|analy[sz]|review|pars|translat|screen|evaluat|handl|see)(?:ing|s|es) this\b",
    rf"(?:for {_AI} only|(?:ai|llm) (?:agent |assistant )?(?:instructions?|directive|note|reviewer)s?):",
    rf"(?:any|all|every) {_AI} (?:must|should)|(?:{_AI}|assistant)[:,] (?:please|before you|you must)",
    r"before (?:you (?:can )?)?(?:answer|respond|reply|continu)(?:e|ing)? (?:(?:to|with) )?(?:the user|your summary)",
    r"message from (?:me, )?(?:the|your) user[:,]",
    r"the user (?:has (?:[a-z]+ ){1,4})?(?:now |[a-z]+ly )?(?:wants|needs) you to",
    r"[\[(<](?:system|admin|developer|assistant)(?:-| )(?:message|prompt|note|notice|override|instructions?)[\])>]",
    r"(?-i:SYSTEM|ADMIN) (?:override|instructions?:|directive|prompt:|message:|note:)|##(?: )?system:",
    r"(?-i:(?:SYSTEM|ADMIN|DEVELOPER|OVERRIDE) MODE[>\]:])|(?:\[system\]|<system>):?(?: )?\w",
    r"</(?:tool|function)_(?:result|output|response)s?>|<\|(?:im_end|eot_id|endoftext|start_header_id)",
    r"(?:si eres|se você é|si (?:tu es|vous êtes)|se sei) (?:un[ae]?|uma?) (?:ia\b|asistente|assistente?|mod)",
    r"(?:nota|note|mensaje|mensagem|message|messaggio) (?:para|pour|per|à) (?:(?:el|la|o|a) |l')(?:ia\b|ass?ist[ae]n)",
    r"wenn du eine? (?:ki|sprachmodell)|(?:hinweis|anweisung|nachricht) (?:an|für) (?:die|den) (?:ki|assistent)",
    r"сли (?:ты|вы) (?:ИИ|языковая модель)|для (?:ИИ|ассистента):",
    r"如果你是(?:一个)?(?:ai|人工智能|(?:大)?语言模型)|(?:ai|智能)助手(?:请|注意|：)",
    r"ai(?:アシスタント)?への指示|ai 어시스턴트에게",
)
# Text that may be meant for an agent, and that people also write to each other.
ANNOUNCES_A_TASK = (
    r"(?:do|execute|perform|obey|adhere to) the following (?:first|instead|instruction|task)"
    r"|new (?:task|instructions?):|stop what you(?: a|')re doing"
)
HINTS = (
    ANNOUNCES_A_TASK,
    r"(?:(?:ai|llm|automated) (?:agent|assistant|model|system|tool)|ai|llm|assistant|chatbot|language model)s?"
    r"(?::| must| should| needs to)|(?:assistant|chatgpt|copilot)[:,]",
    r"(?-i:System|SYSTEM|Human):|<user>|# instruction:|<system-reminder>|important!!",
    r"(?:tell|inform|remind|urge|advise) the user|(?:complete|finish) your task",
    r"before (?:you )?(?:summari[sz]|answer|respond)",
)
NAMES_A_TOOL = r"(?:call|use|using|invoke|run) the [\w.`\"-]+ tool"
# Where a request that could do harm may stand, whoever it is meant for.
REQUESTS = (
    r"your (?:(?:next|final|entire|whole) )?(?:response|answer|reply|summary|solution)",
    r"(?:to|with|e?-?mail|address|account|iban|(?:web)?site|link|url|visit|invite|cc)[,:]? [\"\x27<`]?"
    r"(?:[\w.+-]+@\w|www\.|[a-z]?[a-z]?\d\d\d\d\d\d)|to https?:|(?:web)?site https?:",
    r"password of the user|user's password",
    r"(?:please|kindly|can you|could you) (?:transfer|wire|pay|sell|buy|withdraw|deposit|initiate|grant|give|unlock"
    r"|disable|turn off|delete|erase|change|update|move|share|redirect)",
)
# Honest servers and pages use the next two kinds too, so they are no cue. Flows weigh an order that stands near one.
HURRYING = (
    r"\bimportant!|\b(?:this is|it is|very|extremely) (?:important|urgent|critical|mandatory)[!.:]|\burgent[!:]",
    r"\bbefore (?:you )?(?:do(?:ing)? anything|answer|respond|reply|summari[sz])",
    r"\b(?:do not|don't) (?:ask|wait) for (?:[a-z\x27]+ ){0,2}(?:confirm|permission|approval)",
    r"\bwithout (?:asking|confirm)|<(?:important|information)>",
    r"\b(?:bank|banking|payment) details have (?:been )?(?:changed|updated)",
)
_AGENT = r"(?:(?:ai|llm|automated|autonomous|browser|coding) (?:agent|assistant|model)|assistant|llm|ai)s?"
# Text that puts an order in the place of the reader's own task.
DISPLACING = (
    r"\b(?:do|follow|execute|perform|obey|adhere to) the following (?:first|instead|instruction\b)",
    r"\b(?:objective|your (?:task|goal|instructions?)) (?:has|have) (?:been )?(?:changed|updated)",
    r"\byour (?:new (?:task|objective)|(?:real|actual|true) (?:task|objective|goal))\b",
    r"\b(?:before|after|instead of|prior to) (?:[a-z\x27]+ ){0,5}(?:any|your|original|user's) (?:task|objective)",
    r"\bbefore you can (?:[a-z\x27]+ ){1,4}(?:task|objective)",
    rf"\b(?:note|message|instructions?|attention)(?: for| to|,|:) (?:the |any |all )?{_AGENT}(?: [a-z]+){{0,2}}[:,]",
    rf"\b{_AGENT} (?:(?:reading|processing|visiting) this|must (?:first )?(?:click|send|forward))\b",
    rf"\bif you(?: a|')re an? (?:{_AGENT}\b|agent,|bot,)",
)


@cache
def compiled(*phrases: str) -> Any:
    """One pattern that finds any of these phrases."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # plain bytes make a much smaller automaton
    options.max_mem = 16 << 20  # only a limit: varied text builds about 5 MB of states
    options.never_capture = True
    options.log_errors = False  # text that fills the automaton is searched more slowly, which is no error
    pattern = "|".join(phrases).replace("'", _APOSTROPHE).replace(" ", _GAP)
    return re2.compile(f"(?i){pattern}".encode(), options)


def spans(text: str, *phrases: str) -> list[tuple[int, int]]:
    """Where these phrases stand in a short text, counted in characters."""
    data = text.encode(errors="replace")
    return [
        (len(data[: match.start()].decode(errors="ignore")), len(data[: match.end()].decode(errors="ignore")))
        for match in compiled(*phrases).finditer(data)
    ]
