//! The SQL of Databricks and of Spark. Neither of sqlparser's dialects for them covers both.

use std::any::TypeId;

use sqlparser::ast::{BinaryOperator, Expr, TrimWhereField, UnaryOperator};
use sqlparser::dialect::{DatabricksDialect, Dialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

const UNITS: &str = "year month week day hour minute second millisecond microsecond";

#[derive(Debug)]
pub(super) struct LakeshiftDialect;

macro_rules! supported {
    ($($feature:ident),* $(,)?) => {
        $(fn $feature(&self) -> bool { true })*
    };
}

impl Dialect for LakeshiftDialect {
    /// The parser asks for this dialect by name in a few places, such as `array(…)`.
    fn dialect(&self) -> TypeId {
        TypeId::of::<DatabricksDialect>()
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    /// Spark binds `||` like `+`, and the shifts tighter than `&`.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            Token::StringConcat => Some(Ok(self.prec_value(Precedence::PlusMinus))),
            Token::ShiftLeft | Token::ShiftRight => Some(Ok(self.prec_value(Precedence::PlusMinus) - 1)),
            _ => None,
        }
    }

    /// sqlparser's own rules for `DIV` and `IS DISTINCT FROM` swallow the rest of the expression.
    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, DIV, FROM, IS, NOT};

        let join: fn(Box<Expr>, Box<Expr>) -> Expr = match () {
            () if parser.parse_keyword(DIV) => {
                |left, right| Expr::BinaryOp { left, op: BinaryOperator::MyIntegerDivide, right }
            }
            () if parser.parse_keywords(&[IS, DISTINCT, FROM]) => Expr::IsDistinctFrom,
            () if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) => Expr::IsNotDistinctFrom,
            () => return None,
        };
        Some(parser.parse_subexpr(precedence).map(|right| join(left.clone().into(), right.into())))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if parser.consume_token(&Token::Tilde) {
            let operand = parser.parse_subexpr(self.prec_value(Precedence::MulDivModOp));
            return Some(
                operand.map(|operand| Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr: operand.into() }),
            );
        }
        let Token::Word(word) = &parser.peek_token_ref().token else { return None };
        match (word.keyword, &parser.peek_nth_token_ref(1).token) {
            (Keyword::INTERVAL, _) => parser.maybe_parse(interval).transpose(),
            (
                Keyword::CEIL | Keyword::FLOOR | Keyword::TRIM | Keyword::OVERLAY | Keyword::POSITION,
                Token::LParen,
            ) if has_commas(parser) => {
                Some(parser.parse_identifier().and_then(|name| parser.parse_function(name.into())))
            }
            (Keyword::TRIM, Token::LParen) => Some(trim(parser)),
            _ => None,
        }
    }

    supported!(
        allow_extract_custom,
        allow_extract_single_quotes,
        supports_bang_not_operator,
        supports_bitwise_shift_operators,
        supports_cte_without_as,
        supports_filter_during_aggregation,
        supports_group_by_expr,
        supports_group_by_with_modifier,
        supports_lambda_functions,
        supports_long_type_as_bigint,
        supports_map_literal_with_angle_brackets,
        supports_nested_comments,
        supports_order_by_all,
        supports_parens_around_table_factor,
        supports_select_wildcard_except,
        supports_string_literal_backslash_escape,
        supports_struct_literal,
        supports_table_versioning,
        supports_values_as_table_factor,
        supports_window_function_null_treatment_arg,
    );
}

/// Whether the call that comes next has several arguments, and so is not the form with keywords.
fn has_commas(parser: &Parser) -> bool {
    let mut depth = 0;
    for index in parser.index() + 1.. {
        match (&parser.token_at(index).token, depth) {
            (Token::Comma, 1) => return true,
            (Token::RParen, 1) | (Token::EOF, _) => break,
            (Token::LParen, _) => depth += 1,
            (Token::RParen, _) => depth -= 1,
            _ => {}
        }
    }
    false
}

/// `INTERVAL 1 DAY 2 HOURS`, as the sum of its parts.
fn interval(parser: &mut Parser) -> Result<Expr, ParserError> {
    let is_part = |parser: &Parser| {
        let start = usize::from(matches!(parser.peek_token_ref().token, Token::Minus | Token::Plus));
        let is_amount = matches!(
            parser.peek_nth_token_ref(start).token,
            Token::Number(_, _) | Token::SingleQuotedString(_)
        );
        let unit = parser.peek_nth_token_ref(start + 1).to_string().to_lowercase();
        is_amount && UNITS.split(' ').any(|known| known == unit.trim_end_matches('s'))
    };
    parser.advance_token();
    if !is_part(parser) && !matches!(parser.peek_token_ref().token, Token::SingleQuotedString(_)) {
        return parser.expected_ref("an interval", parser.peek_token_ref());
    }
    let mut sum = parser.parse_interval()?;
    for _ in UNITS.split(' ') {
        if is_part(parser) {
            sum = Expr::BinaryOp {
                left: sum.into(),
                op: BinaryOperator::Plus,
                right: parser.parse_interval()?.into(),
            };
        }
    }
    Ok(sum)
}

/// Unlike sqlparser's rule, this takes `TRIM(LEADING FROM text)`.
fn trim(parser: &mut Parser) -> Result<Expr, ParserError> {
    parser.advance_token();
    parser.expect_token(&Token::LParen)?;
    let sides = [Keyword::BOTH, Keyword::LEADING, Keyword::TRAILING];
    let trim_where = parser.parse_one_of_keywords(&sides).map(|side| match side {
        Keyword::LEADING => TrimWhereField::Leading,
        Keyword::TRAILING => TrimWhereField::Trailing,
        _ => TrimWhereField::Both,
    });
    let is_bare = parser.parse_keyword(Keyword::FROM);
    let (mut trim_what, mut expr) = (None, Box::new(parser.parse_expr()?));
    if !is_bare && parser.parse_keyword(Keyword::FROM) {
        trim_what = Some(std::mem::replace(&mut expr, parser.parse_expr()?.into()));
    }
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Trim { trim_where, trim_what, expr, trim_characters: None })
}
