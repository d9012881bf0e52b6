//! The models. Besides its assertions, each fails if a thread sleeps for ever, or if watched memory is raced for.

mod gate;
mod handles;
mod link;
mod queue;
mod waking;

use crate::stand_ins::thread::{self, Thread};

pub struct Model {
    pub name: &'static str,
    pub run: fn(),
    /// How often loom may switch from a thread that could go on, in the quick form and in the long one.
    pub preemptions: [usize; 2],
}

macro_rules! models {
    ($($file:ident::$name:ident $preemptions:expr,)*) => {
        &[$(Model {
            name: concat!(stringify!($file), "/", stringify!($name)),
            run: $file::$name,
            preemptions: $preemptions,
        }),*]
    };
}

pub const ALL: &[Model] = models![
    gate::exit_waits_for_calls_and_lets_no_more_in [2, 6],
    gate::a_guest_that_exits_waits_only_for_others [2, 6],
    gate::threads_agree_on_the_generation [2, 6],
    queue::records_arrive_whole_through_a_wrap [2, 6],
    queue::the_writer_overwrites_no_command_that_is_being_inspected [2, 5],
    queue::an_attachment_arrives_before_its_record [2, 5],
    handles::racing_inits_get_slots_of_their_own [2, 4],
    handles::a_handle_is_closed_once_and_no_id_is_issued_twice [2, 4],
    handles::an_old_handle_is_dead_in_a_reused_slot [3, 5],
    waking::a_ring_wakes_every_sleeper [2, 4],
    waking::an_untrusting_ring_wakes_every_sleeper [2, 4],
    waking::each_waiter_wakes_at_its_own_position [1, 3],
    waking::a_loss_wakes_a_waiter_with_the_first_cause [1, 3],
    waking::a_worker_acts_on_no_loss_that_its_host_cannot_see [2, 4],
    waking::copies_are_whole_when_they_return [2, 4],
    waking::a_member_sleeps_through_no_wake_up [2, 5],
    waking::a_server_sleeps_through_no_result [2, 6],
    waking::no_one_is_busy_in_a_quiet_pause [2, 5],
    link::a_device_opens [1, 2],
    link::a_wait_ends_after_its_work [1, 2],
    link::the_supervisor_frees_a_closed_buffer_after_its_work [1, 2],
    link::a_watch_fires_after_its_work [1, 2],
    link::shutdown_finishes_the_work_and_ends_every_thread [0, 2],
];

fn spawn(body: impl FnOnce() + Send + 'static) -> Thread {
    thread::spawn(c"model", body).unwrap()
}

/// Runs the two at once, and gives their results.
fn both<A: Send + 'static, B>(other: impl FnOnce() -> A + Send + 'static, own: impl FnOnce() -> B) -> (A, B) {
    let (sender, receiver) = std::sync::mpsc::channel();
    let thread = spawn(move || sender.send(other()).unwrap());
    let result = own();
    thread.join();
    (receiver.try_recv().unwrap(), result)
}
