//! Splits a script into statements, and text that is still being typed into tokens.

use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use super::dialect::LakeshiftDialect;

/// How much text is tokenized at once. Its tokens can take a hundred times as much memory.
const WINDOW: usize = 16 << 10;

/// A script, split at the semicolons that are outside its strings, quoted names and comments.
///
/// ```
/// let script = lakeshift::Script::split("SELECT ';'; -- done;\nSELECT 2");
/// assert_eq!(script.statements, ["SELECT ';'"]);
/// assert_eq!(script.rest, Some("-- done;\nSELECT 2"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Script<'a> {
    /// The statements that a semicolon ends, without it. Empty ones are left out.
    pub statements: Vec<&'a str>,
    /// What follows the last semicolon, unless that is only white space and finished comments. In a file it is the
    /// last statement; in a shell, one that is still being typed.
    pub rest: Option<&'a str>,
}

impl<'a> Script<'a> {
    /// Splits `text`. This never fails: a mistake is found when its statement runs.
    pub fn split(text: &'a str) -> Self {
        let (mut statements, mut start, mut end, mut has_code) = (Vec::new(), 0, 0, false);
        for (token, is_code) in tokens(text) {
            end += token.len();
            if token == ";" {
                statements.extend(has_code.then(|| text[start..end - 1].trim()));
                (start, has_code) = (end, false);
            } else {
                has_code |= is_code;
            }
        }
        Self { statements, rest: has_code.then(|| text[start..].trim_start()) }
    }

    /// Every statement, the last one included whether or not a semicolon ends it.
    pub fn all(&self) -> impl Iterator<Item = &'a str> {
        self.statements.iter().copied().chain(self.rest)
    }

    /// The tokens of `text`, white space and comments included, for an editor. Together they are the whole text: an
    /// open quote or comment is the last token.
    pub fn tokens(text: &'a str) -> impl Iterator<Item = &'a str> {
        tokens(text).map(|(token, _)| token)
    }

    /// `text` without the white space and the comments at its ends, to tell on which line a statement starts.
    pub fn code(text: &'a str) -> &'a str {
        let (text, mut length, mut end) = (Self::skip_comments(text), 0, 0);
        for (token, is_code) in tokens(text) {
            length += token.len();
            end = if is_code { length } else { end };
        }
        &text[..end]
    }

    pub(super) fn skip_comments(text: &'a str) -> &'a str {
        if text.starts_with(char::is_alphabetic) {
            return text;
        }
        &text[tokens(text).take_while(|(_, is_code)| !is_code).map(|(token, _)| token.len()).sum()..]
    }
}

/// Each token, and whether it is more than white space or a finished comment.
fn tokens(mut text: &str) -> impl Iterator<Item = (&str, bool)> {
    let mut size = WINDOW;
    let windows = std::iter::from_fn(move || {
        let window = &text[..text.floor_char_boundary(size)];
        let mut tokens = tokenize(window);
        // The last token may go on beyond the window.
        tokens.pop_if(|_| window.len() < text.len());
        size = if tokens.is_empty() { size * 2 } else { WINDOW };
        text = &text[tokens.iter().map(|(token, _)| token.len()).sum()..];
        (!window.is_empty()).then_some(tokens)
    });
    windows.flatten()
}

fn tokenize(text: &str) -> Vec<(&str, bool)> {
    // The tokenizer would fail at `._`, take `$$` for a quote, and miss the comments in `|/*` and `#--`.
    let masked = text.replace("._", ".a").replace(['$', '|', '#'], ",");
    let pieces = pieces(text, &masked).into_iter();
    pieces.map(|piece| (piece.text, !matches!(piece.token, Some(Token::Whitespace(_))))).collect()
}

/// A token, with its text as it was typed.
pub(super) struct Piece<'a> {
    pub text: &'a str,
    /// None for the rest of the text, from a place at which the tokenizer failed.
    pub token: Option<Token>,
    pub start: Location,
}

/// Cuts `text` where the tokens of `masked` end, which differs from it only in having some characters replaced.
pub(super) fn pieces<'a>(mut text: &'a str, masked: &str) -> Vec<Piece<'a>> {
    let (mut found, mut pieces, mut reached) = (Vec::new(), Vec::new(), Location::new(1, 1));
    let mut tokenizer = Tokenizer::new(&LakeshiftDialect, masked).with_unescape(false);
    let outcome = tokenizer.tokenize_with_location_into_buf(&mut found);
    for TokenWithSpan { token, span: Span { start, end } } in found {
        // A span counts lines and characters, and not bytes.
        let lines: usize =
            text.split_inclusive('\n').take((end.line - start.line) as usize).map(str::len).sum();
        let columns = (end.column - if lines == 0 { start.column } else { 1 }) as usize;
        let length = lines + text[lines..].chars().take(columns).map(char::len_utf8).sum::<usize>();
        pieces.push(Piece { text: &text[..length], token: Some(token), start });
        (text, reached) = (&text[length..], end);
    }
    pieces.extend(outcome.is_err().then_some(Piece { text, token: None, start: reached }));
    pieces
}

#[cfg(test)]
mod tests {
    use super::{Script, WINDOW};

    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let first = "SELECT 'a;\\';é', \"b;\", `c;\\` /* ; /* ; */ ; */ -- ;\n FROM t";
        let text = format!("{first} ;; -- x\n;\u{a0}SELECT 2; /* end */");
        let script = Script::split(&text);
        assert_eq!((script.statements, script.rest), (vec![first, "SELECT 2"], None));
    }

    #[test]
    fn an_open_string_or_comment_is_unfinished() {
        for text in ["SELECT 'a;", "/* a;", "SELECT '\\"] {
            assert_eq!(Script::split(text), Script { statements: vec![], rest: Some(text) });
        }
    }

    #[test]
    fn a_mistake_does_not_swallow_the_later_statements() {
        for first in
            ["SELECT ._a", "SELECT 1._", "SELECT $$", "SELECT $a$", "SELECT 1 ||/* ' */ 2", "#-- '\n1"]
        {
            assert_eq!(Script::split(&format!("{first}; SELECT 2;")).statements, [first, "SELECT 2"]);
        }
    }

    #[test]
    fn a_token_may_cross_the_end_of_a_window_or_be_longer_than_one() {
        let tokens = ["'é'';\n日'", "/* ; /* \n */ */", "-- ;\n", "`a``;`", "t", ".", "_a", ";", "'open;"];
        let text = tokens.concat();
        for length in (WINDOW - text.len()..=WINDOW).chain([5 * WINDOW]) {
            let long = format!("/*{}*/", ";".repeat(length - 4));
            assert!(
                Script::tokens(&format!("{long}{text}")).eq([&*long].into_iter().chain(tokens)),
                "{length}"
            );
        }
    }
}
