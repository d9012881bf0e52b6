//! The steps from sources and other inputs to one image: a compile for each source, and a link if one is needed.

use std::ffi::CString;

use super::ask::Asker;
use super::input::{Compiled, Input, Kind};
use super::link::Link;
use super::options::Options;
use super::serve::{Compile, Product, Request};
use super::{Outcome, Program, Source, Target, search, undefined};
use crate::model::allocation::reserve;
use crate::model::error::{Result, error, fail};
use crate::model::image::note::{Note, Object};
use crate::os::environment::Environment;

pub struct Build {
    pub program: Program,
    /// To be linked with the program.
    pub inputs: Vec<Input>,
    /// The result is to be an object.
    pub skips_link: bool,
}

struct Steps<'a> {
    build: &'a Build,
    options: Options,
    target: Target,
    asker: Asker<'a>,
    /// Of all the steps so far.
    log: String,
}

impl Build {
    /// `go_on` is asked often while a helper runs, and its error ends the build.
    pub fn run(&self, target: Target, environment: &Environment, go_on: &dyn Fn() -> Result<()>) -> Result<Outcome> {
        target.check()?;
        if self.skips_link && !self.inputs.is_empty() {
            fail!(InvalidArgument, "there are inputs to link, but linking is turned off");
        }
        let options = Options::sort(&self.program.options)?;
        let mut steps = Steps { build: self, options, target, asker: Asker { environment, go_on }, log: String::new() };
        let image = steps.run();
        Ok(Outcome { image, log: steps.log })
    }
}

impl Steps<'_> {
    fn run(&mut self) -> Result<Vec<u8>> {
        let Build { program, inputs, skips_link } = self.build;
        let Options { is_relocatable, is_lto, .. } = self.options;
        let product = match (skips_link, inputs.is_empty()) {
            (true, _) => Product::Object { is_lto },
            // With nothing to link, compiling the whole program optimises all that linking would.
            (false, true) => Product::Module { is_relocatable },
            (false, false) => Product::Part { is_lto: self.links_lto() },
        };
        let first = self.compile(&program.source, product)?;
        let Some(object) = Note::split(&first)?.1.object.filter(|_| !skips_link) else { return Ok(first) };
        if object.architecture.starts_with("compute_")
            && let Some(alone) = self.check_for_ptx()?
        {
            return Ok(alone);
        }
        let tools = search::find_linking(&search::find(&self.target)?, object.nvrtc)?;
        let mut parts = vec![part(&program.source, first)?];
        for input in inputs {
            parts.push(match input {
                Input::Source(source) => part(source, self.compile(source, product)?)?,
                Input::Compiled(compiled) => compiled.clone(),
            });
        }
        let Object { architecture, .. } = object;
        let mut options = self.options.linker.clone();
        options.extend(self.floats_for(&parts[usize::from(program.source.text.is_empty())..])?);
        let is_simulated = self.target.is_simulated();
        self.ask(Request::Link(Link { tools, architecture, is_simulated, options, inputs: parts }))
    }

    /// The linker's options for floats, given the parts that have code.
    fn floats_for(&self, parts: &[Compiled]) -> Result<Vec<CString>> {
        let mut noted = Vec::new();
        for part in parts.iter().filter(|part| part.kind == Kind::Lto) {
            noted.extend(Note::split(&part.bytes)?.1.object.map(|object| (&*part.name, object.floats)));
        }
        self.options.floats.for_link(&noted)
    }

    /// Whether sources are to be LTO-IR. The optimiser drops the functions that only other kinds of code call.
    fn links_lto(&self) -> bool {
        let has = |test: fn(&Compiled) -> bool| {
            self.build.inputs.iter().any(|input| matches!(input, Input::Compiled(compiled) if test(compiled)))
        };
        (self.options.is_lto || has(|it| it.needs_lto)) && !has(|it| matches!(it.kind, Kind::Ptx | Kind::Cubin))
    }

    fn compile(&mut self, source: &Source, product: Product) -> Result<Vec<u8>> {
        let whole = &self.build.program;
        let is_first = std::ptr::eq(source, &whole.source);
        let program = Program {
            source: source.clone(),
            headers: whole.headers.clone(),
            include_paths: whole.include_paths.clone(),
            options: self.options.nvrtc.clone(),
            instantiations: if is_first { whole.instantiations.clone() } else { Vec::new() },
            skips_cache: false,
        };
        let nvrtc = search::find(&self.target)?;
        self.ask(Request::Compile(Compile { nvrtc, target: self.target.clone(), program, product }))
    }

    fn ask(&mut self, request: Request) -> Result<Vec<u8>> {
        let Outcome { image, log } = self.asker.ask(&request, &self.build.program)?;
        self.log += &log;
        image
    }

    /// nvJitLink makes PTX only from LTO-IR. But PTX that is all there is needs no link, and is given.
    fn check_for_ptx(&self) -> Result<Option<Vec<u8>>> {
        let Build { program, inputs, .. } = self.build;
        if let ([Input::Compiled(only @ Compiled { kind: Kind::Ptx, .. })], true) =
            (&inputs[..], program.source.text.is_empty())
        {
            let (code, mut note) = Note::split(&only.bytes)?;
            undefined::check_ptx(code, self.target.is_simulated())?;
            note.object = None;
            let line = note.append_to(Vec::new());
            let mut image = Vec::new();
            reserve(&mut image, (code.len() + line.len()) as u64)?;
            image.extend(code.iter().chain(&line));
            return Ok(Some(image));
        }
        for input in inputs {
            if let Input::Compiled(Compiled { name, needs_lto: false, .. }) = input {
                let why = match self.target.is_simulated() {
                    true => "the simulated driver runs only PTX",
                    false => "the result is to be PTX, as no architecture such as \"sm_90\" is named or known to NVRTC",
                };
                fail!(Unsupported, "{name:?} cannot be linked: {why}, which is linked only from sources and LTO-IR");
            }
        }
        Ok(None)
    }
}

fn part(source: &Source, image: Vec<u8>) -> Result<Compiled> {
    match Input::new(source.name.clone(), &image)? {
        Input::Compiled(compiled) => Ok(compiled),
        Input::Source(_) => Err(error!(Internal, "what NVRTC made of {:?} is of no known kind", source.name)),
    }
}
