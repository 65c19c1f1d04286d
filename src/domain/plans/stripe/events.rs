//! The few fields that we read of Stripe's events.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::history::{State, Status, Step};
use crate::domain::{Error, Result};

pub(super) enum Event {
    Checkout { subscription: String, reference: String },
    Subscription { id: String, started: i64, step: Step },
    Other,
}

#[derive(Deserialize)]
struct Kind {
    r#type: String,
}

#[derive(Deserialize)]
struct Envelope<T> {
    id: String,
    created: i64,
    data: Data<T>,
}

#[derive(Deserialize)]
struct Data<T> {
    object: T,
    previous_attributes: Option<Previous>,
}

#[derive(Deserialize)]
struct Checkout {
    client_reference_id: Option<String>,
    subscription: Option<String>,
}

#[derive(Deserialize)]
struct Subscription {
    id: String,
    created: i64,
    status: String,
    items: Items,
}

/// Only what the event changed.
#[derive(Deserialize, Default)]
struct Previous {
    status: Option<String>,
    items: Option<Items>,
}

#[derive(Deserialize)]
struct Items {
    #[serde(default)]
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    price: Option<Price>,
}

#[derive(Deserialize)]
struct Price {
    id: Option<String>,
}

impl Items {
    fn prices(self) -> Vec<String> {
        self.data.into_iter().filter_map(|item| item.price?.id).collect()
    }
}

pub(super) fn parse(body: &[u8]) -> Result<Event> {
    let kind = read::<Kind>(body)?.r#type;
    if kind == "checkout.session.completed" {
        let checkout = read::<Envelope<Checkout>>(body)?.data.object;
        let reference = checkout.client_reference_id.unwrap_or_default();
        return Ok(checkout
            .subscription
            .map_or(Event::Other, |subscription| Event::Checkout { subscription, reference }));
    }
    if !kind.starts_with("customer.subscription.") {
        return Ok(Event::Other);
    }
    let Envelope { id: event, created, data } = read::<Envelope<Subscription>>(body)?;
    let (subscription, previous) = (data.object, data.previous_attributes.unwrap_or_default());
    let Ok(status) = subscription.status.parse::<Status>() else {
        tracing::warn!(event, status = subscription.status, "ignored a subscription status that is new to us");
        return Ok(Event::Other);
    };
    let after = State { status, prices: subscription.items.prices() };
    let earlier_prices = previous.items.map(Items::prices).filter(|prices| !prices.is_empty());
    let before = (kind != "customer.subscription.created").then(|| State {
        status: previous.status.and_then(|status| status.parse().ok()).unwrap_or(status),
        prices: earlier_prices.unwrap_or_else(|| after.prices.clone()),
    });
    let step = Step { event, at: created, before, after };
    Ok(Event::Subscription { id: subscription.id, started: subscription.created, step })
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| Error::Invalid(format!("The event is malformed: {error}.")))
}
