"""Running statements: blocks, loops, prefixes, programs and other do-files."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ddml_py.dofile.commands.catalogue import run_command
from ddml_py.dofile.commands.dummies import XI_OPTIONS, with_dummies
from ddml_py.dofile.commands.programs import set_arguments
from ddml_py.dofile.errors import (
    MAX_NESTING,
    MAX_PASSES,
    MAX_WHILE_PASSES,
    UNKNOWN,
    DoFileError,
    LimitError,
    NeedsData,
    Skipped,
    Unsupported,
    check_limit,
)
from ddml_py.dofile.expressions import compiled, holds
from ddml_py.dofile.grammar import leading_expression
from ddml_py.dofile.lines import Statement, read_statements
from ddml_py.dofile.loops import foreach_items, forvalues_items, sorted_by
from ddml_py.dofile.macros import expand
from ddml_py.dofile.paths import file_name, read_text
from ddml_py.dofile.session import Activation, Displaced, Session
from ddml_py.dofile.simulate import simulate
from ddml_py.dofile.syntax import Call, read_options
from ddml_py.dofile.words import first_word, integer, partition, spellings, tokens
from ddml_py.errors import DDMLError


class Exit(Exception):
    """`exit`: leave the running program or do-file."""


class NextPass(Exception):
    """`continue`."""


class LeaveLoop(Exception):
    """`continue, break`."""


class Interpreter:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.depth = self.passes = self.loops = 0
        self.branch_taken: bool | None = True  # by the `if` just run; None if a dry run cannot tell
        self.after_if = False
        self.on_command: Callable[[str], None] | None = None
        flow = {
            "if": self._if,
            "else": self._else,
            "foreach": lambda text, at: self._for(foreach_items, text, at),
            "FORValues": lambda text, at: self._for(forvalues_items, text, at),
            "while": self._while,
            "continue": self._continue,
            "exit": self._exit,
            "error": self._exit,
            "QUIetly": lambda text, at: self._with_quiet(True, text, at),
            "Noisily": lambda text, at: self._with_quiet(False, text, at),
            "CAPture": self._capture,
            "by": lambda text, at: self._by(text, at, False),
            "BYSort": lambda text, at: self._by(text, at, True),
            "do": lambda text, at: self._do(text, "do"),
            "RUn": lambda text, at: self._do(text, "run"),
            "include": lambda text, at: self._do(text, "include"),
            "eststo": self._eststo,
            "simulate": self._simulate,
        }
        self.flow = {word: run for pattern, run in flow.items() for word in spellings(pattern)}

    def run_file(self, statements: list[Statement]) -> None:
        """Run statements as a do-file does, echoing each."""
        try:
            for statement in statements:
                self.session.say(statement.echo())
                self.run(statement)
                if statement.text:
                    self.session.say()
        except Exit:
            pass

    def run(self, statement: Statement) -> None:
        if not statement.text:
            return
        session = self.session
        session.output.place = statement.place
        follows_if, self.after_if = self.after_if, False
        verdict, reason = "run", ""
        if session.rehearsal:  # A block is listed before the commands in it.
            session.rehearsal.record(statement, verdict, reason)
        try:
            if not follows_if and first_word(statement.text)[0] == "else":
                raise DoFileError("This else follows no if.")
            self._line(expand(session, statement.text), statement)
        except NeedsData:
            pass
        except Skipped as skipped:
            verdict, reason = "skip", str(skipped)
            session.note(f"Skipped: {reason}")
        except (DDMLError, OSError, MemoryError, RecursionError) as failure:
            error = statement.located(self._as_dofile_error(failure))
            caught_later = self.session.captures and not isinstance(error, Unsupported)
            if not session.rehearsal or caught_later or isinstance(error, LimitError):
                if error is failure:
                    raise
                raise error from failure
            verdict, reason = "stop", error.reason
        if session.rehearsal:
            session.rehearsal.record(statement, verdict, reason)

    def _as_dofile_error(self, failure: Exception) -> DoFileError:
        if isinstance(failure, DoFileError):
            return failure
        if isinstance(failure, RecursionError):
            return LimitError("Blocks and brackets together are nested more than Python can follow.")
        if isinstance(failure, MemoryError):
            return LimitError("The command needs more memory than this computer has.")
        if self.session.captures:  # Stata might have gone through with it.
            self.session.note(f"capture hides this error: {failure}")
        return DoFileError(str(failure), 603 if isinstance(failure, OSError) else 498)

    def _line(self, text: str, statement: Statement, by: tuple[str, ...] = ()) -> None:
        """Run text whose macros are expanded. It is the statement's own, or what follows a prefix."""
        word, rest = first_word(text)
        if self.on_command:
            self.on_command(text)
        with self._deeper():
            if text == "{":
                self._block(statement)
            elif word in self.flow and not by:
                self.flow[word](rest, statement)
            elif word in self.session.programs and not by:
                self._program(self.session.programs[word], rest)
            elif text and word != UNKNOWN and not self._wrapped(word, rest, statement):
                run_command(self.session, Call(word, text, by=by, statement=statement))

    def _wrapped(self, word: str, rest: str, statement: Statement) -> bool:
        """Run the command that follows one of these prefixes and a colon."""
        if word not in ("xi", "version", "logout"):
            return False
        head, colon, inner = partition(rest, ":")
        if not colon:
            return False
        if word == "xi":
            inner = with_dummies(self.session, inner, read_options(head, XI_OPTIONS, "xi"))
        elif word == "logout":
            self.session.note("logout writes no file here; the command after it runs.")
        self._line(inner, statement)
        return True

    @contextmanager
    def _deeper(self) -> Iterator[None]:
        check_limit(self.depth + 1, MAX_NESTING, "nested blocks, programs and do-files")
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1

    def _block(self, statement: Statement) -> None:
        if statement.body is None:
            raise DoFileError("A block's opening brace must end its line.")
        for inner in statement.body:
            self.run(inner)
        self.after_if = False

    @contextmanager
    def _in_doubt(self, doubtful: bool) -> Iterator[None]:
        rehearsal = self.session.rehearsal if doubtful else None
        if rehearsal:
            rehearsal.in_doubt += 1
        try:
            yield
        finally:
            if rehearsal:
                rehearsal.in_doubt -= 1

    def _test(self, condition: str) -> bool | None:
        try:
            return None if UNKNOWN in condition else holds(self.session, condition)
        except NeedsData:
            return None

    def _if(self, text: str, statement: Statement) -> None:
        condition, then = leading_expression(text)
        taken = None
        try:
            if not re.match(r"\s*[\w{!]", then):
                compiled(text.removesuffix("{"))
                raise DoFileError("if needs a command or an opening brace after its condition.")
            taken = self._test(condition)
            if taken is not False:
                with self._in_doubt(taken is None):
                    self._line(then.strip(), statement)
        finally:
            self.branch_taken, self.after_if = taken, True

    def _else(self, text: str, statement: Statement) -> None:
        earlier = self.branch_taken
        if earlier:
            self.after_if = first_word(text)[0] == "if"
            return
        with self._in_doubt(earlier is None):
            self._line(text, statement)
        if earlier is None:
            self.branch_taken = None

    def _loop(self, passes: Iterable[bool], statement: Statement) -> None:
        """`passes` prepares each pass, and says whether a dry run is unsure of it."""
        self.loops += 1
        try:
            for doubtful in passes:
                self._count_pass()
                try:
                    with self._in_doubt(doubtful):
                        self._block(statement)
                except NextPass:
                    continue
        except LeaveLoop:
            pass
        finally:
            self.loops -= 1

    def _count_pass(self) -> None:
        self.passes += 1
        check_limit(self.passes, MAX_PASSES, "passes through loops and programs")

    def _for(
        self, read: Callable[[Session, str], tuple[str, list[str]]], text: str, statement: Statement
    ) -> None:
        name, items = read(self.session, text.removesuffix("{"))

        def passes() -> Iterator[bool]:
            for item in items:
                self.session.locals[name] = item
                yield UNKNOWN in item

        self._loop(passes(), statement)
        self.session.locals.pop(name, None)

    def _while(self, text: str, statement: Statement) -> None:
        def passes() -> Iterator[bool]:
            for _ in range(MAX_WHILE_PASSES):
                condition = expand(self.session, statement.text).partition("while")[2].removesuffix("{")
                going = self._test(condition)
                if going is not False:
                    yield going is None
                if not going or (self.session.rehearsal and self.session.rehearsal.may_leave(statement)):
                    return
            check_limit(MAX_WHILE_PASSES + 1, MAX_WHILE_PASSES, "passes through one while loop")

        self._loop(passes(), statement)

    def _sure(self) -> bool:
        return not (self.session.rehearsal and self.session.rehearsal.in_doubt)

    def _continue(self, text: str, statement: Statement) -> None:
        leaves = "break" in read_options(text, "break", "continue")
        if not self.loops:
            raise DoFileError("continue stands outside a loop.")
        if self._sure():
            raise LeaveLoop if leaves else NextPass

    def _exit(self, text: str, statement: Statement) -> None:
        code = integer(
            partition(text, ",")[0].strip("()").replace("_rc", str(self.session.return_code)) or "0"
        )
        if code and self._sure():
            raise DoFileError(f"The do-file stops itself with error {code}.", code)
        if self._sure() and "exit" in statement.text:
            raise Exit

    def _with_quiet(self, quiet: bool, text: str, statement: Statement) -> None:
        with self.session.output.silenced(quiet):
            self._line(text.removeprefix(":").strip(), statement)

    def _capture(self, text: str, statement: Statement) -> None:
        self.session.captures += 1
        try:
            self._with_quiet(True, text, statement)
            self.session.return_code = 0
        except Skipped:
            self.session.return_code = 0
            raise
        except (DDMLError, OSError) as failure:
            error = self._as_dofile_error(failure)
            if isinstance(error, Unsupported):
                raise
            if re.match(r":?\s*n(?:oi[a-z]*|o)?\b", text):
                self.session.say(error.reason)
            self.session.return_code = error.code
        finally:
            self.session.captures -= 1

    def _by(self, text: str, statement: Statement, sort: bool) -> None:
        head, colon, inner = partition(text, ":")
        if not colon:
            raise DoFileError("by needs a colon before its command.")
        by = sorted_by(self.session, head, sort)
        word, rest = first_word(inner)
        quiet = word in spellings("QUIetly")
        with self.session.output.silenced(quiet or self.session.output.quiet):
            self._line(rest if quiet else inner, statement, by)

    def _simulate(self, text: str, statement: Statement) -> None:
        head, _, inner = partition(text, ":")

        def run_once() -> None:
            self._count_pass()
            self._with_quiet(True, inner, statement)

        simulate(self.session, head, run_once)

    def _eststo(self, text: str, statement: Statement) -> None:
        head, colon, inner = partition(text, ":")
        if colon:
            with suppress(NeedsData):
                self._line(inner, statement)
        run_command(self.session, Call("eststo", f"eststo {head}"))

    @contextmanager
    def _activation(self, arguments: str) -> Iterator[Activation]:
        """The run of a program or do-file, with local macros of its own."""
        session, activation = self.session, Activation()
        self._count_pass()
        session.activations.append(activation)
        set_arguments(session, arguments)
        loops, self.loops = self.loops, 0
        try:
            yield activation
        except Exit:
            pass
        finally:
            self.loops, self.after_if = loops, False
            session.end_activation()

    def _program(self, definition: Statement, arguments: str) -> None:
        with self._activation(arguments) as activation:
            self._block(definition)
        if re.search(r",.*\brclass\b", definition.text):
            self.session.set_returned(activation.returns)

    def _do(self, text: str, kind: str) -> None:
        main, _, option_text = partition(text, ",")
        read_options(option_text, "", kind)
        typed, *arguments = tokens(main) or [""]
        source = self.session.paths.source(file_name(typed, ".do"))
        if not isinstance(source, Path):
            raise Unsupported(
                "A do-file is not fetched from the web. Download it, and name its folder by --data-dir."
            )
        statements = read_statements(read_text(source), source.name)
        if kind == "include":
            self._count_pass()
            self.run_file(statements)
            return
        session, data = self.session, self.session.loaded
        with session.output.silenced(session.output.quiet or kind == "run"):
            with self._activation(" ".join(arguments)):
                self.run_file(statements)
            session.say("end of do-file")
        if data is not None and session.loaded is not data:
            session.activations[-1].displaced = Displaced(data, session.loaded, source.name)
