/// Why a call did not succeed, in words for the caller. None holds a handle, a token or the Gateway's address.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("The Gateway is down or cannot be reached ({0}). Nothing was done.")]
    Down(String),
    #[error("The Gateway is too slow to accept a connection: it did not answer in time. Nothing was done.")]
    SlowToConnect,
    #[error("The Gateway is too slow: it did not answer in time. It may still carry out the request.")]
    Slow,
    #[error("The connection to the Gateway was lost before it answered. It may have carried out the request.")]
    Lost,
    #[error("This bridge is no longer paired with the Gateway. Its operator must run `belayer bridge pair` again.")]
    Unpaired,
    #[error("Too many calls are waiting for the Gateway. Nothing was done; try again shortly.")]
    Busy,
    #[error("The Gateway's answer cannot be read. It may have carried out the request.")]
    Garbled,
    #[error("The Gateway blocked this: {0}")]
    Blocked(String),
    #[error("The Gateway refused: {0}")]
    Refused(String),
    #[error("The Gateway's tool {tool} failed: {cause}")]
    Tool { tool: String, cause: String },
    #[error("The agent failed before it finished. The Gateway's log says why.")]
    Agent,
    #[error("The agent finished without a reply. It may have carried out the request.")]
    NoReply,
    #[error(
        "The Gateway could not send the message, or not confirm it. Its log says why. Ask the user before sending it again."
    )]
    Undeliverable,
}
