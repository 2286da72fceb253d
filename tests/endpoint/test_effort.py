import pytest

from summonr import Agent, Config, Endpoint
from summonr.endpoint import choose, effort_levels, thinking
from summonr.testing import ScriptedModel

LEVELS = {"m": "minimal", "L": "low", "M": "medium", "H": "high", "X": "xhigh", "!": "max"}

# An endpoint, its models, the levels that they accept, and what `none` becomes.
TABLE = """
anthropic  claude-opus-5-5 claude-fable-5 claude-fable-5-1 claude-mythos-5  LMHX!  lowest
anthropic  claude-mythos-preview                                  LMH!   lowest
anthropic  claude-opus-5 claude-sonnet-5 claude-haiku-5-5         LMHX!  disabled
anthropic  claude-sonnet-5-5                                      LMHX!  between_tools
anthropic  claude-opus-4-7 claude-opus-4-8                        LMHX!  omit
anthropic  claude-opus-4-6 claude-sonnet-4-6                      LMH!   omit
anthropic  claude-opus-4-5 claude-haiku-4-5 claude-sonnet-4-20250514  LMH  omit
openai     gpt-6-sol gpt-6.1-sol gpt-5.6                          LMHX!  none
openai     gpt-6-astra                                            LMHX!  lowest
openai     gpt-5.2 gpt-5.4-mini gpt-5.5                           LMHX   none
openai     gpt-5.1                                                LMH    none
openai     gpt-5 gpt-5-2025-08-07 gpt-5-mini                      mLMH   lowest
openai     gpt-5-pro                                              H      lowest
openai     gpt-5.2-pro gpt-5.5-pro                                MHX    lowest
openai     gpt-5.2-codex gpt-5.3-codex                            LMHX   lowest
openai     gpt-5-codex gpt-5.1-codex-mini o3                      LMH    lowest
openai     gpt-5-chat-latest gpt-4o gpt-3.5-turbo                 -      omit
gemini     gemini-2.5-pro gemini-3.1-pro-preview gemini-3.7-flash gemini-3.8-flash  LMH  lowest
gemini     gemini-2.5-flash                                       LMH    none
gemini     gemini-3-pro-preview                                   LH     lowest
gemini     gemini-3-flash-preview gemini-3.5-flash                mLMH   lowest
grok       grok-4.6 grok-4.7                                      LMHX   lowest
grok       grok-4.3                                               LMH    lowest
kimi       k3                                                     LH!    lowest
kimi       kimi-for-coding                                        LH!    disabled
kimi       kimi-k2-thinking                                       -      omit
zai        glm-5.3                                                -      omit
minimax    MiniMax-M3                                             -      omit
minimax-cn MiniMax-M3                                             -      omit
tencent-plan     gpt-5.5                                          -      omit
volcengine-plan  k3                                               -      omit
deepseek   deepseek-flash                                         LH!    disabled
muse       muse-spark-1.3                                         mLMHX! lowest
mistral    new                                                    H      none
cohere     north-mini-code-1-0                                    H      none
cerebras   new                                                    LMH    none
deepinfra  new                                                    LMH    none
ollama     grok-4.7                                               LMH    none
lmstudio   grok-4.7                                               LMH    omit
copilot    gpt-5.3-codex                                          LMH    omit
openrouter openai/gpt-4o anthropic/claude-opus-5.5                mLMHX  none
alibaba    qwen3.7-plus qwen3.7-max                               LMH    enable_thinking
dashscope  new                                                    LMH    omit
together   new                                                    LMH    omit
together   moonshotai/Kimi-K2.6                                   -      omit
groq       llama-3.3-70b-versatile                                -      omit
opencode   claude-opus-4.7                                        LMHX!  omit
"""
ROWS = [line.split() for line in TABLE.strip().splitlines()]
CASES = [(name, model, levels, off) for name, *models, levels, off in ROWS for model in models]


def sent(endpoint, effort, model=None, config=None):
    return thinking(choose(endpoint, config or Config(), model=model, effort=effort).endpoint)


@pytest.mark.parametrize(("name", "model", "letters", "off"), CASES)
def test_each_model_gets_only_what_it_accepts(name, model, letters, off):
    levels = [LEVELS[letter] for letter in letters.strip("-")]
    endpoint = choose(name, Config(), model=model).endpoint
    assert {sent(endpoint, level).level for level in LEVELS.values()} == (set(levels) or {None})
    none = sent(endpoint, "none")
    wanted = {"lowest": (levels and levels[0], None), "omit": (None, None)}.get(off, (None, off))
    assert (none.level, none.off) == wanted
    can_stop = levels and off != "lowest"
    assert list(effort_levels(endpoint)) == (["none"] if can_stop else []) + levels


@pytest.mark.parametrize(
    ("asked", "level"), [("minimal", "low"), ("medium", "low"), ("xhigh", "high"), ("max", "high")]
)
def test_the_nearest_level_is_sent_and_the_lower_of_two(asked, level):
    endpoint = Endpoint(base_url="http://a.example", model="m", reasoning_levels=["high", "low"])
    assert sent(endpoint, asked).level == level


def test_an_unknown_host_takes_three_levels_and_nothing_for_none():
    endpoint = Endpoint(base_url="http://a.example", model="m")
    assert [sent(endpoint, e).level for e in (None, "none", "max")] == [None, None, "high"]


def test_a_table_replaces_the_built_in_levels_and_a_model_row_replaces_the_tables(configure):
    config = configure("""
        [endpoint.alibaba]
        reasoning_levels = ["low", "max"]
        thinking_off = "disabled"
        models.small.reasoning_levels = []""")
    assert sent("alibaba", "xhigh", "gpt-4o", config).level == "max"
    assert sent("alibaba", "none", None, config).off == "disabled"
    assert sent("alibaba", "high", "small", config).level is None


@pytest.mark.parametrize(
    ("model", "tokens"), [("claude-opus-5-5", 128_000), ("claude-haiku-4-5", 64_000)]
)
def test_claudes_default_output_limit(model, tokens):
    assert choose("anthropic", Config(), model=model).endpoint.max_tokens == tokens


BOUND = {"type": "adaptive", "display": "summarized"}
BOUND |= {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
BUDGET = {"type": "enabled", "budget_tokens": 4096}


@pytest.mark.parametrize(
    ("wire", "settings", "fields"),
    [
        ("anthropic", {"model": "claude-opus-5-5"}, {"thinking": BOUND}),
        ("anthropic", {"model": "claude-opus-5-5"}, {"output_config": {"effort": "high"}}),
        ("anthropic", {"model": "claude-haiku-4-5", "effort": "low"}, {"thinking": BUDGET}),
        ("chat", {"effort": "max"}, {"reasoning_effort": "high"}),
        ("chat", {"effort": "max", "body": {"reasoning_effort": "x"}}, {"reasoning_effort": "x"}),
        ("chat", {"effort": "max", "model": "gpt-4o"}, {"reasoning_effort": None}),
        (
            "chat",
            {"effort": "none", "thinking_off": "chat_template_kwargs"},
            {"chat_template_kwargs": {"enable_thinking": False}},
        ),
        (
            "gemini",
            {"model": "gemini-2.5-flash", "effort": "none"},
            {"generationConfig": {"thinkingConfig": {"thinkingBudget": 0}}},
        ),
    ],
)
def test_the_effort_reaches_the_request(wire, settings, fields):
    model = ScriptedModel(["Done."], wire=wire, **settings)
    with Agent(model.endpoint) as agent:
        agent.run("hi")
    assert {key: model.requests[0].body.get(key) for key in fields} == fields
