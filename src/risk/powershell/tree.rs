//! Parses the outline, and allows only syntax that computes.

use std::cell::RefCell;
use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::known;
use crate::risk::{Finding, Level, quote};

const MAX_OUTLINE_BYTES: usize = 4_000;
/// The parser reports once in a hundred steps. Counting them, unlike a clock, gives the same rating under any load.
const MAX_PROGRESS_REPORTS: usize = 500;
const UNREADABLE: &str = "Belayer cannot read its syntax.";

const HARMLESS: &str = "program statement_list empty_statement pipeline pipeline_chain pipeline_chain_tail command \
    command_name command_elements command_argument_sep logical_expression bitwise_expression comparison_expression \
    additive_expression multiplicative_expression format_expression range_expression array_literal_expression \
    unary_expression expression_with_unary_operator cast_expression format_operator parenthesized_expression \
    sub_expression array_expression script_block_expression script_block script_block_body hash_literal_expression \
    hash_literal_body hash_entry key_expression simple_name member_name element_access argument_list \
    argument_expression_list argument_expression logical_argument_expression bitwise_argument_expression \
    comparison_argument_expression additive_argument_expression multiplicative_argument_expression \
    format_argument_expression range_argument_expression integer_literal decimal_integer_literal string_literal \
    expandable_string_literal type_spec type_name type_identifier assignment_expression assignement_operator \
    if_statement elseif_clauses elseif_clause else_clause statement_block catch_clauses catch_clause finally_clause";

thread_local! {
    static PARSER: RefCell<Parser> = RefCell::new({
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_powershell::LANGUAGE.into()).expect("the grammar suits this tree-sitter");
        parser
    });
}

/// The first thing that is not understood, if there is one.
pub(super) fn check(outline: &str, command_starts: &[usize]) -> Option<Finding> {
    if outline.len() > MAX_OUTLINE_BYTES {
        return Some(Level::High.because("It is too long to analyse."));
    }
    let outline = format!("{outline}\n");
    let Some(tree) = parse(&outline) else { return Some(Level::High.because(UNREADABLE)) };
    let mut check = Check { outline: &outline, assigned: Vec::new(), commands: Vec::new() };
    let mut pending = vec![tree.root_node()];
    let mut cursor = tree.walk();
    while let Some(node) = pending.pop() {
        if let Err(reason) = check.node(node) {
            return Some(Level::High.because(reason));
        }
        let first = pending.len();
        pending.extend(node.named_children(&mut cursor));
        pending[first..].reverse();
    }
    (check.commands != command_starts).then(|| Level::High.because(UNREADABLE))
}

/// A tree without errors that covers the whole outline.
fn parse(outline: &str) -> Option<Tree> {
    let mut reports = 0;
    let mut progress = |state: &ParseState| {
        reports += 1;
        if reports > MAX_PROGRESS_REPORTS || state.has_error() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let tree = PARSER.with_borrow_mut(|parser| {
        parser.reset();
        let options = ParseOptions::new().progress_callback(&mut progress);
        parser.parse_with_options(&mut |at, _| &outline.as_bytes()[at.min(outline.len())..], None, Some(options))
    })?;
    let root = tree.root_node();
    let covers = outline.get(root.byte_range()).is_some_and(|covered| covered.trim() == outline.trim());
    (covers && !root.has_error()).then_some(tree)
}

struct Check<'a> {
    outline: &'a str,
    assigned: Vec<&'a str>,
    commands: Vec<usize>,
}

impl<'a> Check<'a> {
    fn text(&self, node: Node) -> &'a str {
        self.outline.get(node.byte_range()).unwrap_or_default().trim()
    }

    fn child(&self, node: Node, index: u32) -> &'a str {
        node.child(index).map_or("", |child| self.text(child))
    }

    fn after(&self, node: Node) -> &'a str {
        self.outline.get(node.end_byte()..).unwrap_or_default().trim_start()
    }

    fn node(&mut self, node: Node) -> Result<(), String> {
        let text = self.text(node);
        match node.kind() {
            "command" => {
                let span = self.outline.get(node.byte_range()).unwrap_or_default();
                self.commands.push(node.end_byte() - span.trim_start().len());
                Ok(())
            }
            "variable" => {
                let name = text.trim_start_matches('$');
                let is_set = self.assigned.iter().any(|assigned| assigned.eq_ignore_ascii_case(name));
                require(is_set || known::is_readable(name), || {
                    format!("Reads {}, which may hold a secret.", quote(text))
                })
            }
            "left_assignment_expression" => self.assign(text),
            "foreach_statement" => self.assign(self.child(node, 2)),
            "try_statement" => require(node.named_child_count() > 1, || UNREADABLE.into()),
            "member_access" | "invokation_expression" => self.member(node),
            "type_literal" => require(known::is_cast(text) || self.after(node).starts_with("::"), || {
                format!("Belayer does not know what making a {} does.", quote(text))
            }),
            // `-as` is a cast, to a type that may be computed.
            "comparison_operator" if text.eq_ignore_ascii_case("-as") => {
                let target = node.next_sibling().map_or("", |target| self.text(target));
                require(target.starts_with('[') && known::is_cast(target), || {
                    "Belayer does not know what `-as` makes here.".into()
                })
            }
            "comparison_operator" => Ok(()),
            kind => require(HARMLESS.split(' ').any(|harmless| harmless == kind), || {
                format!("Belayer does not analyse this kind of syntax: {}.", kind.replace('_', " "))
            }),
        }
    }

    fn assign(&mut self, target: &'a str) -> Result<(), String> {
        let name = target.strip_prefix('$').filter(|name| known::is_assignable(name));
        self.assigned.extend(name);
        require(name.is_some(), || {
            format!("Sets {}, which can change a setting or what later commands do.", quote(target))
        })
    }

    fn member(&self, node: Node) -> Result<(), String> {
        let (owner, name) = (self.child(node, 0), self.child(node, 2));
        if node
            .child(2)
            .is_none_or(|name| node.kind() != "member_access" && self.outline[name.end_byte()..].starts_with(' '))
        {
            return Err(UNREADABLE.into());
        }
        if self.child(node, 1) == "::" {
            let is_type = node.child(0).is_some_and(|owner| owner.kind() == "type_literal");
            return require(is_type && known::is_static_member(owner, name), || {
                format!("Belayer does not know what {} does.", quote(&format!("{owner}::{name}")))
            });
        }
        // In an argument, the grammar may take a call for a property and then a list.
        if node.kind() == "member_access" && !self.outline[node.end_byte()..].starts_with('(') {
            return require(!known::is_secret_property(name), || {
                format!("Reads {}, which may hold a secret.", quote(name))
            });
        }
        require(known::is_method(name), || format!("Belayer does not know what the method {} does.", quote(name)))
    }
}

fn require(holds: bool, reason: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(reason()) }
}
