//! Making textures, surfaces and tensor maps.

use std::sync::Arc;

use super::close;
use crate::model::argument::{Target, Tensor};
use crate::model::array::is_array;
use crate::model::error::{Result, fail};
use crate::model::id::Kind;
use crate::model::kernel::parameter::Access;
use crate::model::view::tensor_map::{ALIGNMENT, TensorMap};
use crate::model::view::texture::Texture;
use crate::model::view::{Description, words_of};
use crate::model::work::append;
use crate::model::work::request::{Reply, Request};
use crate::runtime::handles::ids::overtaken;
use crate::runtime::handles::object::Object;
use crate::runtime::handles::place::Place;
use crate::runtime::handles::recipes::Recipe;
use crate::runtime::handles::view::View;
use crate::runtime::instance::scope::Scope;
use crate::runtime::instance::wait::RoundTrip;
use crate::runtime::instance::{Instance, with};
use crate::runtime::link::requests::unexpected;
use crate::runtime::link::wait::Poll;

pub fn texture(place: Place, mut texture: Texture) -> Result<u64> {
    with(place.id, Kind::Buffer, |scope| {
        let buffer = scope.look_at_buffer(place.id)?;
        match (&mut texture.layout, is_array(buffer.address)) {
            (None, true) => Ok(()),
            (Some(_), true) => fail!(InvalidArgument, "an array has its own type and size; give its texture neither"),
            (None, false) => {
                fail!(InvalidArgument, "a texture over a buffer that is not an array needs an element type")
            }
            (Some(layout), false) => {
                buffer.pointer_to(place, 0)?;
                layout.within(buffer.bytes - place.offset).map(|whole| *layout = whole)
            }
        }
    })?;
    create(place, Description::Texture(texture))
}

pub fn surface(id: u64) -> Result<u64> {
    if !with(id, Kind::Buffer, |scope| Ok(is_array(scope.buffer(id)?.address)))? {
        fail!(InvalidArgument, "a surface needs an array, and the buffer ({id:#x}) is not one");
    }
    create(Place { id, offset: 0 }, Description::Surface)
}

pub fn tensor_map(tensor: &Tensor, map: TensorMap) -> Result<u64> {
    map.check()?;
    let place = place_of(tensor)?;
    with(place.id, Kind::Buffer, |scope| {
        if let [major @ ..9, minor] = scope.link.info.compute {
            fail!(Unsupported, "tensor maps need compute capability 9.0 or later, and this GPU has {major}.{minor}");
        }
        let (bytes, most) = (map.box_bytes(), scope.link.info.max_shared_bytes);
        if bytes > most.into() {
            fail!(InvalidArgument, "a tensor map's box of {bytes} bytes does not fit the {most} of shared memory");
        }
        if !address_of(scope, tensor)?.is_multiple_of(ALIGNMENT) {
            fail!(InvalidArgument, "a tensor map's tensor must start at a multiple of {ALIGNMENT} bytes");
        }
        check_overhang(scope, tensor)
    })?;
    create(place, Description::TensorMap(map))
}

/// A store writes the whole of a row's last 16 bytes. A buffer of our own has room for that past its end.
fn check_overhang(scope: &Scope<'_>, tensor: &Tensor) -> Result<()> {
    let is_part = matches!(tensor.data.target, Target::Buffer { length: Some(_), .. });
    let buffer = scope.look_at_buffer(place_of(tensor)?.id)?;
    if tensor.access == Access::Read || !is_part && buffer.foreign == 0 && buffer.owner.is_none() {
        return Ok(());
    }
    let mut wider = tensor.clone();
    let elements = ALIGNMENT / u64::from(tensor.layout.of.bits / 8);
    if let Some(width) = wider.layout.shape.last_mut() {
        *width = (*width as u64).next_multiple_of(elements) as i64;
    }
    let why = "a store rounds each row up to 16 bytes, so leave room for that or make the tensor read-only";
    address_of(scope, &wider).map(drop).map_err(|error| error.after(format_args!("{why}: ")))
}

pub(super) fn place_of(tensor: &Tensor) -> Result<Place> {
    let Target::Buffer { id, offset, .. } = tensor.data.target else {
        fail!(InvalidArgument, "the tensor's data must be a device's buffer, or a part of one");
    };
    Ok(Place { id, offset })
}

/// Checks the tensor against its buffer.
pub(super) fn address_of(scope: &Scope<'_>, tensor: &Tensor) -> Result<u64> {
    let place = place_of(tensor)?;
    let buffer = scope.look_at_buffer(place.id)?;
    if let Some(holds) = tensor.data.holds {
        holds.check(tensor.element).and(buffer.element.check(tensor.element))?;
    }
    let length = if let Target::Buffer { length, .. } = tensor.data.target { length } else { None };
    let address = buffer.pointer_to(place, length.unwrap_or(0))?;
    tensor.layout.check(address, length.unwrap_or(buffer.bytes - place.offset)).map(|()| address)
}

/// It is durable if the buffer is.
fn create(place: Place, description: Description) -> Result<u64> {
    let (kind, mut bytes) = (description.kind(), Vec::new());
    append(&mut bytes, &description);
    let id = make(place, kind, &bytes)?;
    let keep = |scope: &mut Scope<'_>| {
        scope.buffer(place.id)?;
        if let Some(buffer) = scope.table.recipes.number_of(place.id) {
            let again = move |_, needs: &[u64]| make(Place { id: needs[0], ..place }, kind, &bytes);
            let mut recipe = Recipe::new(vec![buffer], again);
            recipe.reads_needs = false;
            scope.table.recipes.add(scope.link.ordinal, id, recipe);
        }
        Ok(id)
    };
    with(id, kind, keep).map_err(overtaken).inspect_err(|_| drop(close(id)))
}

/// The handle comes first, so that closing it destroys whatever the request makes, whenever that is answered.
fn make(place: Place, kind: Kind, description: &[u8]) -> Result<u64> {
    let instance = Instance::of(place.id, Kind::Buffer)?;
    let deadline = &instance.deadline()?;
    let region = Some(Arc::new(instance.channel_of(place.id)?.map(description.len())?.holding(description)));
    let words = words_of(kind);
    let (id, request) = with(place.id, Kind::Buffer, |scope| {
        let (address, number) = (scope.address_of(place, 0)?, scope.table.ids.serial()?);
        let id =
            scope.insert(Object::View(Box::new(View { kind, number, buffer: place.id, words: vec![0; words] })))?;
        scope.table.need(place.id);
        scope.table.add_window(place.id);
        Ok((id, Request::MakeView { number, address, words }))
    })?;
    let made = RoundTrip { instance, id, deadline, what: "the driver to answer", region }.ask(
        |_| Ok(Poll::Ready(request)),
        |scope, reply| match (scope.object(id, kind)?, reply) {
            (Object::View(view), Reply::Words(words)) => {
                view.words = words;
                Ok(id)
            }
            (_, other) => Err(unexpected(&other)),
        },
    );
    made.map_err(overtaken).inspect_err(|_| drop(close(id)))
}
