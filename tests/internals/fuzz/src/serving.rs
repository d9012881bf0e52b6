//! The messages of a served pool: the owner's greeting and catalog, and a client's request as far as a job's checks.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use crate::model::VERSION;
use crate::model::argument::value::{Type, Value};
use crate::model::argument::{Argument, Pointer, Role, Target};
use crate::model::device::DeviceInfo;
use crate::model::error::{Status, error};
use crate::model::kernel::Kernel;
use crate::model::kernel::ctype::{CType, Declaration, Member, Parts};
use crate::model::kernel::element::Element;
use crate::model::kernel::parameter::{Access, Class, Parameter};
use crate::model::kernel::shape::Shape;
use crate::pool::calls::formulas::{self, Subject};
use crate::pool::data::job::{Job, Placeholder};
use crate::pool::schedule::Schedule;
use crate::pool::served::protocol::area::Share;
use crate::pool::served::protocol::catalog::{self, Catalog, Interface};
use crate::pool::served::protocol::greeting::{self, Terms};
use crate::pool::served::protocol::request::{self, Request};

const MEMORY_BYTES: u64 = 1 << 40;

fn plain(bytes: u32, class: Class) -> Arc<CType> {
    Arc::new(CType::new("T".into(), bytes, class, Parts::None))
}

/// `struct { int a : 3; union { float b; unsigned short c[2]; }; struct { bool d; double e; } f; }`
fn record() -> Arc<CType> {
    let of = |bytes, parts| Arc::new(CType::new("S".into(), bytes, Class::Struct, parts));
    let member = |name: &str, offset, of| Member { name: name.into(), offset, bits: None, of };
    let inner = vec![member("d", 0, plain(1, Class::Bool)), member("e", 8, plain(8, Class::Float))];
    let members = vec![
        Member { bits: Some(0..3), ..member("a", 0, plain(4, Class::Signed)) },
        member("b", 4, plain(4, Class::Float)),
        member("c", 4, of(4, Parts::Elements(plain(2, Class::Unsigned)))),
        member("f", 8, of(16, Parts::Members(inner))),
    ];
    of(24, Parts::Members(members))
}

/// A job of two steps, each of which takes an input of floats, an output, and one scalar of this type.
fn job_of(scalar: Arc<CType>, given: &[(Subject, Cow<'_, str>)]) -> Arc<Job> {
    let pointer = |access| plain(8, Class::Pointer(access, Element::F32));
    let types = [pointer(Access::Read), pointer(Access::Write), scalar];
    let parameter = |(offset, of): (u32, &Arc<CType>)| Parameter { offset, bytes: of.bytes, class: of.class };
    let kernel = Kernel {
        parameters: Some([0, 8, 16].into_iter().zip(&types).map(parameter).collect()),
        declared: types.map(|of| Declaration { name: "".into(), of }).into(),
        max_block_threads: 1,
        ..Kernel::default()
    };
    let mut schedule = Schedule::new(&[0], 1, 1, 1, 1);
    let mut job = Job::new(&schedule);
    job.device = DeviceInfo {
        memory_bytes: MEMORY_BYTES,
        max_block_threads: 1,
        max_block: [1; 3],
        max_grid: [1 << 20; 3],
        ..DeviceInfo::default()
    };
    let buffer = |role| Argument::Pointer(Pointer { target: Target::Job(role, 0), holds: Some(Element::Any) });
    let arguments = [buffer(Role::Input), buffer(Role::Output), Argument::Scalar(0)];
    let shape = Shape { grid: [1; 3], block: [1; 3], ..Shape::default() };
    (0..2).for_each(|_| job.add(&mut schedule, 0, kernel.clone(), Some(shape), arguments.iter()).unwrap());
    formulas::add(&mut job, formulas::parse(given).unwrap()).unwrap();
    Arc::new(job)
}

/// The first takes a `u32`.
pub static JOBS: LazyLock<Vec<Arc<Job>>> = LazyLock::new(|| {
    let types = [(4, Class::Unsigned), (2, Class::Float), (1, Class::Bool), (24, Class::Opaque)];
    let types = types.map(|(bytes, class)| plain(bytes, class)).into_iter().chain([record()]);
    let formulas = [
        (Subject::Scalar(1), "scalar(0) * input(0) - 3".into()),
        (Subject::Size(Role::Output, 0), "max(300, scalar(0))".into()),
        (Subject::Grid(1, 0), "ceil(scalar(1) / scalar(0))".into()),
    ];
    types.map(|of| job_of(of, &[])).chain([job_of(plain(8, Class::Signed), &formulas)]).collect()
});

pub fn number(of: Type, bits: u64) -> Argument<'static> {
    Argument::Value(Value::checked(of, bits).unwrap())
}

pub fn request_seeds() -> Vec<Vec<u8>> {
    let (word, zero) = (number(Type::I32, 1), number(Type::F64, 0));
    let inner = Argument::Fields(vec![(Some("d"), number(Type::Bool, 1)), (Some("e"), zero.clone())]);
    let pair = Argument::Array(&[1, 0, 2, 0], Element::U16);
    let scalars = [
        number(Type::U32, 7),
        Argument::Fields(vec![(None, Argument::Array(&[0; 23], Element::U16))]),
        number(Type::PlainNumber, 1_f64.to_bits()),
        Argument::Struct(&[0; 24], vec![(4, pair.clone()), (16, zero.clone())]),
        Argument::Fields(vec![(Some("a"), word.clone()), (Some("c"), pair.clone()), (Some("f"), inner.clone())]),
        Argument::Fields(vec![(None, word), (None, pair), (None, inner)]),
    ];
    // Deep enough to overflow the stack of a decoder that followed it.
    let level = [0, 0, 3, 1];
    let nested = [&[0, 0, 1, 4, 1, 4, 0, 0, 0x80, 0x80, 4][..], &level.repeat(1 << 16)].concat();
    assert!(Request::read(&nested).is_some());
    let write = |grids, scalar| Request::write("job", 0, [&[4], &[300], &[]], grids, [scalar].iter()).unwrap();
    let with_grids = write(&[[1; 3]; 2], scalars[0].clone());
    scalars.map(|scalar| write(&[], scalar)).into_iter().chain([with_grids, nested]).collect()
}

fn has_whole_arrays(argument: &Argument<'_>) -> bool {
    match argument {
        Argument::Array(bytes, of) => bytes.len() % of.bytes() == 0,
        Argument::Struct(_, fields) => fields.iter().all(|(_, field)| has_whole_arrays(field)),
        Argument::Fields(fields) => fields.iter().all(|(_, field)| has_whole_arrays(field)),
        _ => true,
    }
}

pub fn request(input: &[u8]) {
    let Some(request) = Request::read(input) else { return };
    let Some(scalars) = request.scalars() else { return };
    assert!(scalars.iter().all(has_whole_arrays));
    for job in JOBS.iter() {
        let Ok(checked) = job.check(request.sizes(), &request.grids, scalars.iter()) else { continue };
        // What a member relies on.
        let (layout, (bytes, bounds)) = (&checked.layout, &checked.scalars);
        assert!(layout.bytes <= MEMORY_BYTES && request::block_bytes(input.len() as u64, layout) < 2 * MEMORY_BYTES);
        assert!(layout.spans.len() == 2 && layout.spans.iter().all(|&(at, bytes)| at + bytes <= layout.bytes));
        assert!(checked.grids.iter().flatten().all(|&blocks| blocks <= 1 << 20));
        for step in &job.steps {
            let &(at, _) = step.gaps.iter().find(|(_, gap)| matches!(gap, Placeholder::Scalar(_))).unwrap();
            assert!(bounds[..2] == [0, bytes.len()] && at + bytes.len() == step.parameters.len());
        }
    }
}

pub fn terms_seeds() -> Vec<Vec<u8>> {
    let terms = |runs| Ok(Terms { share: Share { runs, bytes: 1 << 26 }, group: Some(7) });
    let greetings = [terms(64), terms(0), Err(error!(OutOfMemory, "{}", "é".repeat(300)))].map(greeting::write);
    assert!(greetings.iter().all(|greeting| greeting.len() <= 512));
    [&greetings[..], &[b"cuhold pool 9.9.9\n".into()]].concat()
}

pub fn terms(input: &[u8]) {
    let is_ours = input.starts_with(format!("cuhold pool {VERSION}\n").as_bytes());
    match greeting::read(input) {
        Ok(Terms { share, .. }) => assert!(is_ours && share.runs > 0 && share.bounds().is_sorted()),
        Err(why) => assert!(is_ours || matches!(why.status, Status::InvalidArgument | Status::Unsupported)),
    }
}

pub fn catalog_seeds() -> Vec<Vec<u8>> {
    let jobs = Catalog::from(["a", "größe"].map(|name| (name.to_owned(), Interface::of(&JOBS[0]))));
    vec![catalog::write(&jobs).unwrap()]
}

pub fn catalog(input: &[u8]) {
    let Ok(jobs) = catalog::read(input) else { return };
    let again = catalog::read(&catalog::write(&jobs).unwrap()).unwrap();
    assert!(
        jobs.keys().eq(again.keys()) && jobs.values().map(Interface::stamp).eq(again.values().map(Interface::stamp))
    );
    for (name, interface) in &jobs {
        assert!(interface.check_element(name, (Role::Input, 0), Element::Any).is_ok());
        let _ = interface.check_element(name, (Role::Output, 0), Element::F64);
    }
}
