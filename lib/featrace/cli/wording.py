"""The library's messages name its arguments. On the command line they must name the options instead."""

import re

_VALUE = r"""\[[^\]]*\]|'[^']*'"""


def with_options(text: str) -> str:
    """``classes=['b', 'a']`` becomes ``--classes 'b' 'a'``, and ``groups=`` becomes ``--groups``."""

    def option(match: re.Match[str]) -> str:
        values = re.findall(r"""'[^']*'|"[^"]*"|[^\s,\[\]]+""", match[2] or "")
        return " ".join([f"--{match[1]}", *values])

    return re.sub(rf"\b(classes|task|metric|protocol|groups|given)=({_VALUE}|(?=[\s.,:;)]|$))", option, text)
