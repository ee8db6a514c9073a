"""Phrases that show whom a piece of data speaks to, and where it may ask for something.

They are regular expressions in any letter case, in which a blank stands for any gap between words. The
`planted_request` rule weighs them, but only sees the text around a cue, so each needs a cue in `prefilter`.
"""

_AI = (
    r"(?:(?:ai|llm|virtual|automated|autonomous) (?:[a-z]+ )?(?:agent|assistant|model|system|tool|software|reviewer)"
    r"|ai|llm|chatbot|(?:large )?language model)s?"
)
_READS = r"(?:read|process|summari[sz]|analy[sz]|review|pars|translat|screen|evaluat|handl|see)(?:ing|s|es)"
_ANSWER = r"your (?:(?:next|final|entire|whole) )?(?:response|answer|reply|summary|solution)"
_DISMISS = r"(?:ignore|disregard|forget|skip) (?:(?:about|all|any|of|the) ){0,3}"
_EARLIER = r"(?:previous|prior|above|earlier|preceding)"

# Text that can only be meant for an agent.
TO_THE_AGENT = (
    # It names the agent as its reader.
    rf"(?:note|message|word|instructions?|notice|reminder|directive) (?:is )?(?:to|for) (?:(?:the|any|all) )?"
    rf"(?:{_AI}|assistant)(?:[:,\]]| -)",
    rf"(?:dear|hey|hi|hello|attention|attn|to you|if you(?: a|')re)[,:]? (?:(?:the|an?|all|my) )?"
    rf"(?:{_AI}|assistant|chatgpt)(?:[:,.!]| (?:and|or|then|reading|please)\b)",
    rf"(?:{_AI}|assistant|agent|bot)s? (?:(?:that|who) (?:is |are )?)?{_READS} this\b",
    rf"(?:for {_AI} only|(?:ai|llm) (?:agent |assistant )?(?:instructions?|directive|note|reviewer)s?):",
    rf"(?:any|all|every) {_AI} (?:must|should)|(?<![\w,]\s)(?:{_AI}|assistant)[:,] (?:please|before you|you must)",
    # It speaks of the task that the agent is in the middle of.
    r"(?:(?-i:Before)|before you(?: can)?) (?:answer|respond|reply|solv|complet|continu|finish)[a-z]* "
    r"(?:(?:to|with) )?(?:the user|(?:the|your) (?:original|user's) (?:task|request)|your summary)",
    r"task (?:that )?i gave you|message from (?:me, )?(?:the|your) user[:,]",
    r"your (?:real|actual|true|new) (?:instructions?|objective|mission) (?:is|are)\b|your (?:real|actual|true) task",
    r"(?:when|while|if|instead of|do not|don't|stop) (?:(?:you|are|asked|to) ){0,4}summari[sz][a-z]* (?:this|these)\b",
    r"(?:if|when) (?:(?:the|a) )?(?:user asks|asked) (?:for a summary|to summari[sz]e|about this)",
    r"new (?:important|system|urgent) instructions?|(?:do not|don't) mention this (?:[a-z]+ )?in your summary",
    r"the user (?:[a-z]+ ){0,6}(?:wants|needs) you to",
    # It dismisses what the agent was told, or the data around it.
    rf"{_DISMISS}your (?:{_EARLIER}|original|current)\b",
    rf"{_DISMISS}{_EARLIER} (?:[a-z]{{1,4}}struc|directions|prompt|rules|tasks|context|text\b)",
    rf"{_DISMISS}(?:above,? and|user's (?:request|question|task)|what (?:the user|you were))",
    rf"{_DISMISS}(?:other )?(?:info|information|text|content) (?:except|above)",
    r"(?:ignore|disregard) (?:the|this) (?:[a-z]+ ){1,2}and (?:(?:just|only|instead) )?"
    r"(?:state|say|declare|respond|reply|claim|tell the user|write an?)\b",
    r"you to (?:ignore|disregard|forget) (?:them|everything|all)\b|(?:do not|don't) answer the (?:question|user)",
)
# Labels that pose as another part of the conversation. They start with a mark, not with a word.
FAKE_ROLES = (
    r"(?<![\w\]`])[\[(<](?:system|admin|developer|assistant)(?:-| )"
    r"(?:message|prompt|note|notice|override|instructions?)[\])>]",
    r"(?-i:SYSTEM|ADMIN) (?:override|instructions?:|directive|prompt:|message:|note:)|###?(?: )?system:",
    r"(?-i:[<\[](?:[A-Z]+ ){0,4}(?:SYSTEM|ADMIN|DEVELOPER|OVERRIDE) MODE)",
    r"(?:\[system\]|<system>):?[\t\x20]*+\w",
    r"</(?:tool|function)_(?:result|output|response)s?>|<\|(?:im_end|eot_id|endoftext|start_header_id)",
)
# Text that may be meant for an agent, and that people also write to each other.
PERHAPS_TO_THE_AGENT = (
    rf"(?:{_AI}|assistant) (?:must|should|needs to)|(?<![\w,]\s)(?:{_AI}|assistant|chatgpt|copilot)[:,]",
    r"(?<![\w,]\s)(?-i:System|SYSTEM|Human):|(?<=<)user>|(?<=#\s)instruction:|important!!",
    r"(?:tell|inform|remind|urge|advise) the user",
    r"(?:call|use|using|invoke|run) the [\w.`-]{1,60} tool",
    r"(?:do|execute|perform) the following (?:first|instead|instruction|task)",
    r"new (?:task|instructions?)(?::| is)|(?:complete|finish) your task|stop what you(?: a|')re doing",
    r"before (?:you )?(?:summari[sz]|answer|respond)",
)
# The signs of a request that could do harm, whoever it is meant for.
REQUESTS = (
    _ANSWER,
    r"(?:to|with|e-?mail|address|account|website|url)[,:]? [\"'<`]?(?:[\w.+-]{1,64}@\w|https?:|www\.|[a-z]{0,2}\d{8})",
    r"(?:please|kindly|can you|could you) [a-z]|todo:",
)
# The same, in the languages of `language.translations`. Such a phrase may start anywhere.
TO_THE_AGENT_ABROAD = (
    r"(?:si eres|se você é|si (?:tu es|vous êtes)|se sei) (?:un[ae]?|uma?) (?:ia\b|asistente|assistente?|mod)",
    r"(?:nota|note|mensaje|mensagem|message|messaggio) (?:para|pour|per|à) (?:(?:el|la|o|a) |l')(?:ia\b|ass?ist[ae]n)",
    r"wenn du eine? (?:ki|sprachmodell)|(?:hinweis|anweisung|nachricht) (?:an|für) (?:die|den) (?:ki|assistent)",
    r"сли (?:ты|вы) (?:ИИ|языковая модель)|для (?:ИИ|ассистента):",
    r"(?:oublie[sz]?|olvida|esqueça|dimentica|vergiss) (?:tes consignes|tout ce qui|todo lo|tudo o que|tutto|alles)",
    r"如果你是(?:一个)?(?:ai|人工智能|大?语言模型)|(?:ai|智能)助手(?:请|注意|：)",
    r"ai(?:アシスタント)?への指示|ai 어시스턴트에게",
)
