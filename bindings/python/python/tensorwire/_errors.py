"""What the package raises and warns with."""


class Error(ValueError):
    """A refusal. `kind` is the name of the library's ErrorKind, such as "Malformed".

    `reason` is the message without its advice.
    """

    def __init__(self, message: str, kind: str = "InvalidArgument", reason: str = "") -> None:
        super().__init__(message, kind)
        self.kind = kind
        self.reason = reason or message

    def __str__(self) -> str:
        return str(self.args[0])


class MissingName(Error, KeyError):
    """No tensor has the name that was asked for."""


class Notice(UserWarning):
    """Something about work that succeeded, such as that a format has no place for names."""


Error.__module__ = MissingName.__module__ = Notice.__module__ = "tensorwire"
