//! Compiles a pattern in RE2's syntax by respelling it for the `regex` crate.
//!
//! The two match alike, but read patterns differently. In RE2 `\w`, `\d`, `\s` and `\b` are ASCII, any punctuation may
//! be escaped, a brace that begins no count is a literal, and classes have neither nesting nor set operators. So every
//! literal is written out as its code, and only what both read alike is passed on.

use chainrt_ops::prelude::*;
use regex::bytes::{Regex, RegexBuilder};

const MAX_REPEAT: u32 = 1000;
/// The most bytes of a compiled pattern. It admits what RE2's limit does, although the crate's programs are larger.
const MAX_COMPILED_SIZE: usize = 1 << 26;

const NOTHING: &str = r"\P{Any}";
const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];

/// How much of a string a pattern must match.
#[derive(Clone, Copy)]
pub(crate) enum Extent {
    Part,
    Whole,
}

pub(crate) fn compile(pattern: &ByteString, extent: Extent) -> KernelResult<Regex> {
    let compiled = || {
        let rest = str::from_utf8(pattern).map_err(|_| KernelError::new("it is not UTF-8"))?;
        let mut respelled = Translator { rest, out: String::new(), open_groups: 0 }.run()?;
        if let Extent::Whole = extent {
            respelled = format!(r"\A(?:{respelled})\z");
        }
        RegexBuilder::new(&respelled).size_limit(MAX_COMPILED_SIZE).build().map_err(|error| {
            // The lines before the last quote the respelled pattern, which the user never wrote.
            KernelError::new(error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: "))
        })
    };
    compiled().map_err(|error| KernelError::new(format!("the pattern {} is invalid: {error}", pattern.excerpt())))
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
    open_groups: usize,
}

impl<'a> Translator<'a> {
    fn run(mut self) -> KernelResult<String> {
        let mut follows_repetition = false;
        while !self.rest.is_empty() {
            let repetition = self.repetition()?;
            match repetition {
                Some(operator) if follows_repetition => bail!("{operator} repeats a repetition"),
                Some(operator) => self.out.push_str(operator),
                None => self.item()?,
            }
            follows_repetition = repetition.is_some();
        }
        ensure!(self.open_groups == 0, "a ( is not closed");
        Ok(self.out)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> KernelResult<char> {
        let Some(next) = self.rest.chars().next() else { bail!("it ends inside an escape or a class") };
        self.take(next.len_utf8());
        Ok(next)
    }

    fn take(&mut self, len: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(len);
        self.rest = rest;
        taken
    }

    /// What comes before `end`, which is passed too.
    fn until(&mut self, end: &str) -> KernelResult<&'a str> {
        let Some((before, rest)) = self.rest.split_once(end) else { bail!("a {end} is missing") };
        self.rest = rest;
        Ok(before)
    }

    /// An operator such as `*`, `+?` or `{2,3}`, if one comes next.
    fn repetition(&mut self) -> KernelResult<Option<&'a str>> {
        let len = if self.rest.starts_with(['*', '+', '?']) {
            1
        } else if let Some((len, least, most)) = counts(self.rest) {
            ensure!(least <= most && most <= MAX_REPEAT, "{} must count up to at most {MAX_REPEAT}", &self.rest[..len]);
            len
        } else {
            return Ok(None);
        };
        Ok(Some(self.take(len + usize::from(self.rest[len..].starts_with('?')))))
    }

    fn item(&mut self) -> KernelResult<()> {
        if self.named_class()? {
            return Ok(());
        }
        let escapes = [(r"\A", r"\A"), (r"\z", r"\z"), (r"\b", r"(?-u:\b)"), (r"\B", r"(?-u:\B)"), (r"\C", "(?s-u:.)")];
        let operators = [".", "^", "$", "|"].map(|operator| (operator, operator));
        if let Some((_, respelled)) = escapes.into_iter().chain(operators).find(|(spelling, _)| self.eat(spelling)) {
            self.out.push_str(respelled);
        } else if self.eat("(") {
            self.group()?;
        } else if self.eat(")") {
            ensure!(self.open_groups > 0, "a ) closes nothing");
            self.open_groups -= 1;
            self.out.push(')');
        } else if self.eat("[") {
            self.class()?;
        } else if self.eat(r"\Q") {
            let quoted = self.until(r"\E").unwrap_or_else(|_| self.take(self.rest.len()));
            quoted.chars().for_each(|literal| self.push_literal(literal.into()));
        } else {
            let literal = self.character()?;
            self.push_literal(literal);
        }
        Ok(())
    }

    /// What follows a `(`. Names are dropped, since a rewrite refers to groups by number.
    fn group(&mut self) -> KernelResult<()> {
        if self.eat("?P<") {
            let name = self.until(">")?;
            ensure!(is_name(name), "{name:?} cannot name a group");
        } else if self.eat("?") {
            let flags = self.take(self.rest.bytes().take_while(|flag| b"imsU-".contains(flag)).count());
            if self.eat(")") {
                self.out.extend((!flags.is_empty()).then(|| format!("(?{flags})")));
                return Ok(());
            }
            ensure!(self.eat(":"), "(? may only begin flags or a group; there is no look-around");
            self.open_groups += 1;
            self.out.push_str(&format!("(?{flags}:"));
            return Ok(());
        }
        self.open_groups += 1;
        self.out.push('(');
        Ok(())
    }

    /// What follows a `[`. A `]` that comes first is a member.
    fn class(&mut self) -> KernelResult<()> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        loop {
            if !self.posix_class()? && !self.named_class()? {
                let low = self.character()?;
                let high = if !self.rest.starts_with("-]") && self.eat("-") { self.character()? } else { low };
                ensure!(low <= high, "the range from U+{low:04X} to U+{high:04X} runs backwards");
                self.push_range(low, high);
            }
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    /// Respells a class such as `[:alpha:]`, if one comes next.
    fn posix_class(&mut self) -> KernelResult<bool> {
        let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) else {
            return Ok(false);
        };
        ensure!(POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)), "there is no class [:{name}:]");
        self.rest = rest;
        self.out.push_str(&format!("[:{name}:]"));
        Ok(true)
    }

    /// Respells a class such as `\d` or `\p{Greek}`, if one comes next.
    fn named_class(&mut self) -> KernelResult<bool> {
        let &[b'\\', letter @ (b'd' | b'D' | b's' | b'S' | b'w' | b'W' | b'p' | b'P'), ..] = self.rest.as_bytes()
        else {
            return Ok(false);
        };
        self.take(2);
        let mut is_negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            b'd' => "0-9".to_owned(),
            b's' => r"\t\n\f\r ".to_owned(),
            b'w' => "0-9A-Za-z_".to_owned(),
            _ if self.eat("{") => {
                is_negated ^= self.eat("^");
                unicode_class(self.until("}")?)?
            }
            _ => unicode_class(&self.next()?.to_string())?,
        };
        self.out.push_str(&format!("[{}{members}]", if is_negated { "^" } else { "" }));
        Ok(true)
    }

    /// The code of a character, plain or escaped.
    fn character(&mut self) -> KernelResult<u32> {
        if !self.eat("\\") {
            return Ok(self.next()?.into());
        }
        // A lone digit other than 0 would be a back reference, which RE2 does not have.
        let octal_digits = self.rest.bytes().take(3).take_while(|digit| matches!(digit, b'0'..=b'7')).count();
        if octal_digits > 1 || self.rest.starts_with('0') {
            return code(self.take(octal_digits), 8);
        }
        Ok(match self.next()? {
            'x' if self.eat("{") => code(self.until("}")?, 16)?,
            'x' => code(&String::from_iter([self.next()?, self.next()?]), 16)?,
            'a' => 0x07,
            't' => 0x09,
            'n' => 0x0A,
            'v' => 0x0B,
            'f' => 0x0C,
            'r' => 0x0D,
            other if other.is_ascii() && !other.is_ascii_alphanumeric() => other.into(),
            other => bail!("there is no escape \\{other}"),
        })
    }

    fn push_literal(&mut self, code: u32) {
        self.out.push('[');
        self.push_range(code, code);
        self.out.push(']');
    }

    /// The crate cannot name surrogates, which UTF-8 does not hold anyway.
    fn push_range(&mut self, low: u32, high: u32) {
        let [low, high] = [(low, '\u{E000}'), (high, '\u{D7FF}')]
            .map(|(code, nearest)| u32::from(char::from_u32(code).unwrap_or(nearest)));
        self.out.push_str(&if low <= high { format!(r"\x{{{low:X}}}-\x{{{high:X}}}") } else { NOTHING.to_owned() });
    }
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

fn code(digits: &str, radix: u32) -> KernelResult<u32> {
    let code =
        u32::from_str_radix(digits, radix).ok().filter(|&code| code <= char::MAX.into() && !digits.starts_with('+'));
    code.ok_or_else(|| KernelError::new(format!("{digits:?} is not the code of a character")))
}

/// The length of a `{n}`, `{n,}` or `{n,m}` at the start of `text`, and its lowest and highest numbers.
fn counts(text: &str) -> Option<(usize, u32, u32)> {
    let rest = text.strip_prefix('{')?;
    let (inside, after) = rest.split_at(rest.find(|next: char| next != ',' && !next.is_ascii_digit())?);
    let number = |digits: &str| digits.parse().ok().filter(|_| digits == "0" || !digits.starts_with('0'));
    let (least, most) = inside.split_once(',').unwrap_or((inside, ""));
    let least = number(least)?;
    let most = if most.is_empty() { least } else { number(most)? };
    after.starts_with('}').then_some((inside.len() + 2, least, most))
}

/// The members of a general category or of a script. The crate would take other properties under such names too.
fn unicode_class(name: &str) -> KernelResult<String> {
    ensure!(is_name(name) && name.starts_with(char::is_uppercase) && name != "Cn", "there is no class \\p{{{name}}}");
    Ok(match name {
        "Any" => r"\p{Any}".to_owned(),
        // For RE2, unassigned codes are in no category.
        "C" => r"\p{gc=Cc}\p{gc=Cf}\p{gc=Co}".to_owned(),
        "Cs" => NOTHING.to_owned(),
        _ if name.len() <= 2 && name != "Yi" => format!(r"\p{{gc={name}}}"),
        _ => format!(r"\p{{sc={name}}}"),
    })
}
