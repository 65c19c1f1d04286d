//! Flattens a syntax tree into words and operators, and checks that nothing lies between them.

use std::ops::Range;

use tree_sitter::Node;

const OPERATORS: &[&str] = &[
    ";", ";;", ";&", ";;&", "&", "&&", "||", "|", "|&", "(", ")", "((", "))", "$(", "`", "<(", ">(", "<", ">", ">>",
    ">|", "&>", "&>>", "<&", ">&", "<&-", ">&-", "<<", "<<-", "<<<",
];
/// Nodes with children that are all parts of one word.
const WORDS: &[&str] = &[
    "string",
    "translated_string",
    "number",
    "simple_expansion",
    "expansion",
    "arithmetic_expansion",
    "brace_expression",
    "command_substitution",
    "process_substitution",
    "array",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Word,
    /// A newline is one too.
    Operator,
    HereDocument,
}

#[derive(Debug)]
pub(super) struct Token {
    pub class: Class,
    pub range: Range<usize>,
}

#[derive(Default)]
pub(super) struct Flat<'tree> {
    pub tokens: Vec<Token>,
    /// The scripts inside words, each with the range between its brackets.
    pub substitutions: Vec<(Node<'tree>, Range<usize>)>,
    /// The name and the whole of each function that is defined.
    pub functions: Vec<(Range<usize>, Range<usize>)>,
    pub covers_text: bool,
    at: usize,
}

pub(super) fn flatten<'tree>(text: &str, root: Node<'tree>, within: Range<usize>) -> Flat<'tree> {
    let mut flat = Flat { covers_text: true, at: within.start, ..Flat::default() };
    descend(root, |node| {
        let Range { start, end } = span(text, node);
        let (start, end, kind) = (start.max(flat.at), end.min(within.end), node.kind());
        if kind == "function_definition" {
            flat.functions.extend(node.child_by_field_name("name").map(|name| (span(text, name), start..end)));
        }
        if node.child_count() > 0 && !WORDS.contains(&kind) && kind != "heredoc_body" {
            return true;
        }
        // A token may begin with the newline that ended the command before it.
        let source = text.get(start..end).unwrap_or_default().trim_start_matches([' ', '\t', '\n']);
        if !source.is_empty() {
            flat.skip_to(text, end - source.len());
            flat.add(text, node, end);
        }
        false
    });
    flat.skip_to(text, within.end);
    flat
}

impl<'tree> Flat<'tree> {
    fn add(&mut self, text: &str, node: Node<'tree>, end: usize) {
        let source = &text[self.at..end];
        match node.kind() {
            "comment" if !self.continues_word(text) => self.at = end,
            "heredoc_end" => self.at = end,
            "heredoc_body" => self.push(text, Class::HereDocument, end),
            _ if OPERATORS.contains(&source) => self.push(text, Class::Operator, end),
            _ => self.push(text, Class::Word, end),
        }
        let mut note = |inner: Node<'tree>| {
            let is_script = inner.kind().ends_with("_substitution");
            let closing = inner.children(&mut inner.walk()).last();
            if let (true, Some(opening), Some(closing)) = (is_script, inner.child(0), closing) {
                self.substitutions.push((inner, span(text, opening).end..span(text, closing).start));
            }
            !is_script
        };
        if node.child_count() > 0 && note(node) {
            descend(node, note);
        }
    }

    /// tree-sitter passes over more than bash does, such as an escaped space.
    fn skip_to(&mut self, text: &str, end: usize) {
        while let Some(next) = text.get(self.at..end).and_then(|gap| gap.chars().next()) {
            match next {
                ' ' | '\t' => self.at += 1,
                '\n' => self.push(text, Class::Operator, self.at + 1),
                '\\' if text[self.at..end].starts_with("\\\n") => self.at += 2,
                _ => {
                    self.covers_text = false;
                    self.push(text, Class::Word, self.at + next.len_utf8());
                }
            }
        }
    }

    /// Bash removes a backslash and newline before it splits words.
    fn continues_word(&self, text: &str) -> bool {
        self.tokens.last().is_some_and(|last| {
            last.class == Class::Word && text[last.range.end..self.at].trim_start_matches("\\\n").is_empty()
        })
    }

    fn push(&mut self, text: &str, class: Class, end: usize) {
        let continued = if class == Class::Word && self.continues_word(text) { self.tokens.pop() } else { None };
        self.tokens.push(Token { class, range: continued.map_or(self.at, |word| word.range.start)..end });
        self.at = end;
    }
}

fn span(text: &str, node: Node) -> Range<usize> {
    text.floor_char_boundary(node.start_byte())..text.floor_char_boundary(node.end_byte())
}

/// Visits what is under `root` in order, without recursion. `visit` says whether to go into a node.
fn descend<'tree>(root: Node<'tree>, mut visit: impl FnMut(Node<'tree>) -> bool) {
    let mut cursor = root.walk();
    let mut enter = true;
    loop {
        if !(enter && cursor.goto_first_child()) {
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return;
                }
            }
        }
        enter = visit(cursor.node());
    }
}
