//! The grammar: DataFusion's, with PostgreSQL's precedence of operators and a few more of DuckDB's forms.

use std::any::TypeId;

use datafusion::error::Result;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast::{BinaryOperator, Cte, Expr, UnaryOperator};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};

/// Parses the tokens of one statement, which must not include its semicolon.
pub fn parse(tokens: &[TokenWithSpan]) -> Result<Statement> {
    let mut parser = DFParserBuilder::new(respelled(tokens)).with_dialect(&Grammar).build()?;
    let statement = parser.parse_statement()?;
    if parser.parser.peek_token() != Token::EOF {
        parser.parser.expected::<()>("a semicolon", parser.parser.peek_token())?;
    }
    Ok(statement)
}

/// Parses an expression from our own source, such as the definition of a macro.
pub fn template(sql: &str) -> Result<Expr> {
    Ok(Parser::new(&Grammar).try_with_sql(sql)?.parse_expr()?)
}

/// The parser rejects the word `MATERIALIZED`. It is removed, and the CTE is marked by an empty span on its closing
/// bracket.
pub fn is_materialized(cte: &Cte) -> bool {
    cte.closing_paren_token.0.span == Span::empty()
}

/// Rewrites syntax that the parser does not support, and has no hook for, into tokens that it does support.
fn respelled(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    use Keyword::*;
    let tokens: Vec<_> = tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_))).collect();
    let keyword = |position: usize| match tokens.get(position).map(|token| &token.token) {
        Some(Token::Word(word)) => word.keyword,
        _ => NoKeyword,
    };
    let is_bracket = |position: usize| tokens.get(position).is_some_and(|token| token.token == Token::LParen);
    let has_select_inside = |bracket: usize| {
        let end = outside_brackets(&tokens, bracket).next().unwrap_or(tokens.len());
        outside_brackets(&tokens, bracket + 1).take_while(|&inner| inner < end).any(|inner| keyword(inner) == SELECT)
    };
    let mut respelled = Vec::new();
    if keyword(0) == FROM && outside_brackets(&tokens, 0).all(|position| keyword(position) != SELECT) {
        respelled.extend([Token::make_keyword("SELECT"), Token::Mul].map(TokenWithSpan::wrap));
    }
    let mut materialized_ends = Vec::new();
    let mut position = 0;
    while position < tokens.len() {
        let select_all = || vec![Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")];
        let (skipped, inserted) = match (keyword(position), keyword(position + 1), keyword(position + 2)) {
            (DESCRIBE | DESC, ..) if position == 0 && is_path(tokens.get(1)) => (0, select_all()),
            (AS, MATERIALIZED, _) if is_bracket(position + 2) => {
                materialized_ends.extend(outside_brackets(&tokens, position + 2).next());
                (1, Vec::new())
            }
            (AS, NOT, MATERIALIZED) => (2, Vec::new()),
            // Without its `SELECT`, the parser takes this `FROM` for the name of another table.
            (AS, FROM, _)
                if keyword(0) == CREATE
                    && outside_brackets(&tokens, position).all(|position| keyword(position) != SELECT) =>
            {
                (1, select_all())
            }
            // Without its `SELECT`, the parser allows a query no `WHERE`, and takes it for a column in a function's argument.
            (_, FROM, _) if is_bracket(position) && !has_select_inside(position) => (1, select_all()),
            (CREATE | REPLACE, TEMP | TEMPORARY, TABLE | VIEW) => (1, Vec::new()),
            (ROW | PRECEDING | FOLLOWING, EXCLUDE, NO) => (3, Vec::new()),
            _ => (0, Vec::new()),
        };
        let span = if materialized_ends.contains(&position) { Span::empty() } else { tokens[position].span };
        respelled.push(TokenWithSpan { token: tokens[position].token.clone(), span });
        respelled.extend(inserted.into_iter().map(TokenWithSpan::wrap));
        position += 1 + skipped;
    }
    respelled
}

fn is_path(token: Option<&&TokenWithSpan>) -> bool {
    token.is_some_and(|token| matches!(token.token, Token::SingleQuotedString(_)))
}

/// The positions from `start` on that are at the same depth of brackets as `start` is.
fn outside_brackets(tokens: &[&TokenWithSpan], start: usize) -> impl Iterator<Item = usize> {
    let mut depth = 0;
    (start..tokens.len()).filter(move |&position| {
        depth +=
            i32::from(tokens[position].token == Token::LParen) - i32::from(tokens[position].token == Token::RParen);
        depth == 0
    })
}

#[derive(Debug)]
struct Grammar;

/// The precedence of exponentiation. On the parser's scale it is between multiplication and `::`.
const POWER: u8 = 42;
const SIGN: u8 = 43;

macro_rules! supported {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for Grammar {
    /// The parser asks this to tell whether it may use the generic dialect's extensions.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        GenericDialect.is_identifier_part(character)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            Token::Caret => Some(Ok(POWER)),
            Token::StringConcat | Token::CaretAt => Some(Ok(self.prec_value(Precedence::Pipe))),
            _ => None,
        }
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        parser
            .consume_token(&Token::Minus)
            .then(|| Ok(Expr::UnaryOp { op: UnaryOperator::Minus, expr: Box::new(parser.parse_subexpr(SIGN)?) }))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, FROM, IS, NOT};
        type Build = fn(Box<Expr>, Box<Expr>) -> Expr;
        // The parser's own `IS DISTINCT FROM` takes all that follows, `AND` and `OR` too.
        let build: Build = if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
            Expr::IsNotDistinctFrom
        } else if parser.consume_token(&Token::Caret) {
            |left, right| Expr::BinaryOp { left, op: BinaryOperator::PGExp, right }
        } else {
            return list_of_subqueries(parser, left).map(Ok);
        };
        Some(parser.parse_subexpr(precedence).map(|right| build(Box::new(left.clone()), Box::new(right))))
    }

    // These repeat the features of the parser's generic dialect, which cannot be inherited from.
    supported! {
        supports_unicode_string_literal supports_partition_by_after_order_by supports_array_join_syntax
        supports_group_by_expr supports_group_by_with_modifier supports_connect_by
        supports_left_associative_joins_without_parens
        supports_match_recognize
        supports_pipe_operator supports_start_transaction_modifier supports_window_function_null_treatment_arg
        supports_dictionary_syntax supports_window_clause_named_window_reference supports_parenthesized_set_variables
        supports_select_wildcard_except support_map_literal_syntax allow_extract_custom allow_extract_single_quotes
        supports_extract_comma_syntax supports_create_view_comment_syntax supports_parens_around_table_factor
        supports_values_as_table_factor supports_create_index_with_clause supports_explain_with_utility_options
        supports_limit_comma supports_update_order_by supports_from_first_select supports_projection_trailing_commas
        supports_asc_desc_in_column_definition supports_try_convert supports_bitwise_shift_operators
        supports_comment_on supports_load_extension supports_named_fn_args_with_assignment_operator
        supports_struct_literal supports_empty_projections supports_nested_comments supports_multiline_comment_hints
        supports_user_host_grantee supports_string_escape_constant supports_array_typedef_with_brackets
        supports_match_against supports_set_names supports_comma_separated_set_assignments
        supports_filter_during_aggregation supports_select_wildcard_exclude supports_data_type_signed_suffix
        supports_interval_options supports_quote_delimited_string supports_select_wildcard_replace
        supports_select_wildcard_ilike supports_select_wildcard_rename supports_optimize_table supports_install
        supports_detach supports_prewhere supports_with_fill supports_limit_by supports_interpolate supports_settings
        supports_select_format supports_comment_optimizer_hint supports_constraint_keyword_without_name
        supports_key_column_option supports_comma_separated_trim supports_cte_without_as
        supports_select_item_multi_column_alias supports_xml_expressions
    }
}

/// The parser takes `IN ((SELECT …), (SELECT …))` for one subquery, and stops at the comma.
fn list_of_subqueries(parser: &mut Parser, left: &Expr) -> Option<Expr> {
    let attempt = parser.maybe_parse(|parser| {
        let negated = parser.parse_keyword(Keyword::NOT);
        parser.expect_keyword_is(Keyword::IN)?;
        parser.expect_token(&Token::LParen)?;
        if parser.peek_token() != Token::LParen {
            return parser.expected("a bracket", parser.peek_token());
        }
        let first = parser.parse_expr()?;
        parser.expect_token(&Token::Comma)?;
        let list = [vec![first], parser.parse_comma_separated(Parser::parse_expr)?].concat();
        parser.expect_token(&Token::RParen)?;
        Ok(Expr::InList { expr: Box::new(left.clone()), list, negated })
    });
    attempt.ok().flatten()
}
