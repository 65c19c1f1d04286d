//! The Model Context Protocol over stateless streamable HTTP, for any catalogue of tools.
//!
//! A request passes through `origin`, the catalogue's token check, `transport`, `message` and `revision`, in that
//! order, and `dispatch` answers it. Nothing here knows the rest of the crate.

mod arguments;
mod catalogue;
mod discovery;
mod dispatch;
mod fault;
mod listings;
mod message;
mod origin;
mod progress;
mod refusal;
mod reply;
mod result;
mod revision;
mod schema;
mod server;
#[cfg(test)]
mod tests;
mod transport;

pub use arguments::parse_arguments;
pub use catalogue::{Annotations, Call, Catalogue, Contents, Description, Resource, Resumed, Tool};
pub use discovery::SERVER_CARD_TYPE;
pub use listings::{CARD_TYPE, tool_entry};
pub use message::MAX_BATCH;
pub use progress::Progress;
pub use refusal::{Refusal, bearer_token};
pub use result::ToolResult;
pub use schema::{input_schema, output_schema};
pub use server::{Server, Site};
pub use transport::MAX_BODY_BYTES;
