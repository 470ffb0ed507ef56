//! Reading the objects of a request to classify or to regress as encoded `tf.Example`s.

use std::collections::BTreeMap;

use chainrt_core::memory::{Reservation, STRING_OVERHEAD};
use chainrt_net::rpc::{Refusal, Ticket, abridged};
use jiter::{Jiter, Peek};
use prost::Message;

use super::envelope::{self, Envelope, Parsed, Unreadable, reader};
use crate::Tensor;
use crate::encoding::example::{Example, Feature, Features};
use crate::serve::tasks;

/// The name of the signature, and the examples, each with the context.
pub(in crate::serve) fn read_examples(body: &[u8], ticket: &mut Ticket) -> Parsed<(String, Tensor)> {
    let _room = Reservation::new(3 * body.len())?;
    let body = envelope::with_whole_infinities(body);
    let Envelope { signature_name, values: [examples, context] } = Envelope::read(&body, ["examples", "context"])?;
    let context = context.map(|text| example(&mut reader(text), ticket)).transpose()?.unwrap_or_default();
    let mut json = reader(examples.ok_or_else(|| Unreadable::invalid("the request must have 'examples'"))?);
    let mut encoded = Vec::new();
    let mut next = json.next_array()?;
    while next.is_some() {
        let in_place = |error: Unreadable| {
            Unreadable(Refusal { message: format!("in example {}: {}", encoded.len(), error.0.message), ..error.0 })
        };
        encoded.push(example(&mut json, ticket).map_err(in_place)?);
        next = json.array_step()?;
    }
    let examples =
        tasks::with_context(&context, || encoded.iter().map(Vec::as_slice), |bytes| ticket.charge_tensor(bytes))?;
    Ok((signature_name, examples))
}

fn example(json: &mut Jiter<'_>, ticket: &mut Ticket) -> Parsed<Vec<u8>> {
    let held = ticket.bytes();
    let mut features = BTreeMap::new();
    let mut next = json.next_object()?.map(str::to_owned);
    while let Some(name) = next {
        ticket.charge(2 * (size_of::<Feature>() + size_of::<String>()) + STRING_OVERHEAD)?;
        let feature = feature(json, &name, ticket)?;
        features.insert(name, feature);
        next = json.next_key()?.map(str::to_owned);
    }
    let encoded = Example { features: Some(Features { feature: features }) }.encode_to_vec();
    ticket.refund(ticket.bytes() - held);
    ticket.charge(encoded.len() + 2 * size_of::<Vec<u8>>() + STRING_OVERHEAD)?;
    Ok(encoded)
}

/// Reads one element, or a flat list of them.
fn feature(json: &mut Jiter<'_>, name: &str, ticket: &mut Ticket) -> Parsed<Feature> {
    /// Lists are paid for in steps of this many elements, since threads share the ticket's counter.
    const STEP: usize = 1024;
    let fault = |why: &str| Unreadable::invalid(format!("in the feature {:?}: {why}", abridged(name)));
    let mut feature = Feature::default();
    let peek = json.peek()?;
    let is_list = peek == Peek::Array;
    let mut next = if is_list { json.known_array()? } else { Some(peek) };
    let mut count = 0;
    while let Some(peek) = next {
        feature.push(json, peek, fault)?;
        count += 1;
        if count % STEP == 0 {
            ticket.charge(STEP * 2 * size_of::<Vec<u8>>())?;
        }
        next = if is_list { json.array_step()? } else { None };
    }
    match [feature.strings.is_some(), feature.floats.is_some(), feature.integers.is_some()] {
        [true, true, _] | [true, _, true] => Err(fault("it has both strings and numbers")),
        [_, true, true] => Err(fault("it has both integers and floats; write each float with a fraction, as 1.0")),
        _ => Ok(feature),
    }
}

impl Feature {
    fn push(&mut self, json: &mut Jiter<'_>, peek: Peek, fault: impl Fn(&str) -> Unreadable) -> Parsed {
        if matches!(peek, Peek::String | Peek::Object) {
            self.strings.get_or_insert_default().values.push(envelope::bytes(json, peek, fault)?.to_vec());
            return Ok(());
        }
        let start = json.current_index();
        json.known_skip(peek)?;
        let text = match str::from_utf8(json.slice_to_current(start)).unwrap_or_default() {
            "true" => "1",
            "false" => "0",
            text => text,
        };
        if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
            let value = text.parse().map_err(|_| fault("an integer needs more than 64 bits"))?;
            self.integers.get_or_insert_default().values.push(value);
        } else {
            let value = text.parse().map_err(|_| fault("an element is null, or a list within a list"))?;
            self.floats.get_or_insert_default().values.push(value);
        }
        Ok(())
    }
}
