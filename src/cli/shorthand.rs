//! DuckDB's short forms, which DataFusion parses but takes for something else.

use std::ops::ControlFlow;

use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{Select, SelectFlavor, SelectItem, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// `DESCRIBE 'path'` describes a query of the path.
pub fn describe_paths(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut words = tokens.iter().enumerate().filter(|(_, own)| !matches!(own.token, Token::Whitespace(_)));
    if let (Some((_, first)), Some((at, second))) = (words.next(), words.next())
        && matches!(&first.token, Token::Word(word) if matches!(word.keyword, Keyword::DESCRIBE | Keyword::DESC))
        && matches!(second.token, Token::SingleQuotedString(_))
    {
        let query = [Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")];
        tokens.splice(at..at, query.map(TokenWithSpan::wrap));
    }
    tokens
}

/// `FROM table` selects every column, where it would select none.
pub fn select_all(statement: &mut Statement) {
    let _ = match statement {
        Statement::Statement(own) => own.visit(&mut AllColumns),
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => query.visit(&mut AllColumns),
        Statement::Explain(explain) => return select_all(&mut explain.statement),
        _ => return,
    };
}

struct AllColumns;

impl VisitorMut for AllColumns {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            (select.flavor, select.projection) =
                (SelectFlavor::Standard, vec![SelectItem::Wildcard(Default::default())]);
        }
        ControlFlow::Continue(())
    }
}
