//! The order in which a link is taken down.
//!
//! 1. Its work finishes, and entered threads leave.
//! 2. What was closed earlier is destroyed, and then what was left open, newest first. A buffer that another
//!    library has stays until it comes back, and that library's work on it has finished.
//! 3. The executor destroys its own objects, and releases the context.

use crate::executor::Intent;
use crate::model::work::request::{Request, Resource};
use crate::runtime::handles::object::{Object, Unneeded};
use crate::runtime::link::Link;

/// For a link that has opened and is closing. Takes the steps that can be taken now, and gives `true` once the executor
/// has been told to end. Otherwise the link's bell will ring when there is more to do.
pub fn advance(link: &mut Link) -> bool {
    // On a lost device no work finishes, so the host's stream calls are waited for directly.
    if link.guest.entered > 0 || link.guest.unfinished_calls > 0 && link.channel.is_lost() {
        return false;
    }
    if let Some(&unfinished) = link.mark_all().first() {
        link.ring_at(unfinished);
        return false;
    }

    destroy_leftovers(link);
    if !link.requests.is_idle() {
        link.requests.flush();
        link.requests.ring_at_answer();
        return false;
    }
    if link.guest.adopted > 0 || link.objects.closed > 0 || !link.guest.lent.is_empty() {
        return false;
    }

    link.channel.phases.intend(Intent::End);
    // A worker that is about to be killed has not been told to destroy its things, so it must not release the context.
    if !(link.channel.has_worker() && link.channel.is_gone()) {
        let _ = link.requests.send(Request::Close, None);
    }
    true
}

/// The service thread destroys our resources, the library thread a library's objects, and a guest thread the adopted
/// ones. Each is given one only when the others have finished, so that the order holds between them too.
fn destroy_leftovers(link: &mut Link) {
    if link.objects.closed == 0 && !link.guest.unstamped.is_empty() {
        let buffers = std::mem::take(&mut link.guest.unstamped);
        link.free_after(Unneeded::Holder(Resource::Loan(None), buffers), &[]);
    }
    while link.guest.closed == 0
        && link.objects.closed == 0
        && let Some(at) = next_leftover(link)
        && (link.requests.is_idle()
            || !matches!(link.leftovers[at], Object::Adopted(_) | Object::Made(_) | Object::Result(_)))
    {
        if let Some(unneeded) = link.leftovers.remove(at).and_then(Object::into_unneeded) {
            link.free_after(unneeded, &[]);
        }
    }
}

/// A lent buffer is passed over, since it may take an older object's destructor to end the loan. But nothing goes past
/// one that is borrowed with no release, whose memory an older object may own.
fn next_leftover(link: &Link) -> Option<usize> {
    for (at, object) in link.leftovers.iter().enumerate() {
        match object {
            Object::Buffer(buffer) if link.guest.lent.contains_key(&buffer.resource()) => {
                if let Some(None) = link.foreign.get(&buffer.foreign) {
                    return None;
                }
            }
            _ => return Some(at),
        }
    }
    None
}
