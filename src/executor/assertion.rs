//! The text of a kernel's failed assertion, which the driver writes to standard error before it reports the fault.

use crate::os::relay::Relay;

/// Adds the text to the cause of a loss, if an assertion was the cause. `relay` is the worker's, if there is one.
pub fn with_assertion(cause: String, relay: Option<&Relay>) -> String {
    // This also relays whatever else the worker has written, ahead of the host's own report.
    let text = relay.and_then(Relay::assertion);
    match text {
        _ if !cause.contains("CUDA_ERROR_ASSERT") => cause,
        Some(text) => format!("{cause}: {text}"),
        None => format!("{cause}; the driver has written the assertion's text to standard error"),
    }
}
