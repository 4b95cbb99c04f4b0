//! The clause `IDENTIFIER(…)`.

use sqlparser::tokenizer::Token;

use super::quoting::{name, push_apart};
use crate::error::{Result, bail, error};
use crate::sql::script::pieces;
use crate::sql::tokens;

/// Replaces each `IDENTIFIER('a' || 'b')` with the name that its strings spell.
pub(super) fn spell_identifiers(sql: &str) -> Result<String> {
    let (pieces, mut spelled, mut index) = (pieces(sql, sql), String::new(), 0);
    while let Some(piece) = pieces.get(index) {
        let mut code = pieces[index + 1..].iter().filter_map(|piece| piece.token.as_ref());
        let mut next = || code.find(|token| !matches!(token, Token::Whitespace(_)));
        // A table of that name has a list of columns after it, and never a string.
        let is_clause = piece.text.eq_ignore_ascii_case("identifier")
            && next() == Some(&Token::LParen)
            && matches!(next(), Some(Token::SingleQuotedString(_) | Token::DoubleQuotedString(_)));
        let end = || pieces[index..].iter().position(|piece| piece.token == Some(Token::RParen));
        let Some(end) = is_clause.then(end).flatten() else {
            spelled.push_str(piece.text);
            index += 1;
            continue;
        };
        let clause: String = pieces[index..index + end].iter().map(|piece| piece.text).collect();
        index += end + 1;
        let name = named_by(&clause).map_err(|error| error.at(piece.start))?;
        push_apart(&mut spelled, &(name + &"\n".repeat(clause.matches('\n').count())), pieces.get(index));
    }
    Ok(spelled)
}

/// `clause` is an `IDENTIFIER(…` without its last parenthesis.
fn named_by(clause: &str) -> Result<String> {
    let mut text = String::new();
    for token in tokens::tokenize(clause, false)?.0.into_iter().skip(2) {
        match token.token {
            Token::SingleQuotedString(part) => text.push_str(&part),
            Token::StringConcat => {}
            _ => bail!(Unsupported, "IDENTIFIER takes only strings and parameters, which || can join."),
        }
    }
    name(&text).ok_or_else(|| {
        error!(
            InvalidArgument,
            "IDENTIFIER takes one name, such as sales.orders or delta.`/data/orders`, and got something else. Put \
             backticks around a part that has other characters than letters, digits and underscores."
        )
    })
}
