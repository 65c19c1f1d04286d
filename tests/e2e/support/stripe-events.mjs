// The fields of Stripe's events that Belayer reads. `npm run types` checks them against Stripe's own types.
/** @import { Stripe } from "stripe" */

/**
 * @template T
 * @typedef {T extends object ? { [Key in keyof T]?: Part<T[Key]> } : T} Part
 */

/** @typedef {{ status: Stripe.Subscription.Status, price: string }} State */

/**
 * @param {string} subscription
 * @param {string} reference
 * @returns {Part<Stripe.CheckoutSessionCompletedEvent>}
 */
export function checkoutCompleted(subscription, reference) {
  return {
    ...envelope(1),
    type: "checkout.session.completed",
    data: { object: { object: "checkout.session", mode: "subscription", subscription, client_reference_id: reference } },
  };
}

/**
 * @param {string} id
 * @param {number} at
 * @param {State} state
 * @returns {Part<Stripe.CustomerSubscriptionCreatedEvent>}
 */
export function subscriptionCreated(id, at, state) {
  return { ...envelope(at), type: "customer.subscription.created", data: { object: subscriptionObject(id, state) } };
}

/**
 * @param {string} id
 * @param {number} at
 * @param {Stripe.Subscription.Status} was
 * @param {State} state
 * @returns {Part<Stripe.CustomerSubscriptionUpdatedEvent>}
 */
export function subscriptionUpdated(id, at, was, state) {
  return {
    ...envelope(at),
    type: "customer.subscription.updated",
    data: { object: subscriptionObject(id, state), previous_attributes: { status: was } },
  };
}

/**
 * @param {string} id
 * @param {number} at
 * @param {string} price
 * @returns {Part<Stripe.CustomerSubscriptionDeletedEvent>}
 */
export function subscriptionDeleted(id, at, price) {
  const object = subscriptionObject(id, { status: "canceled", price });
  return { ...envelope(at), type: "customer.subscription.deleted", data: { object } };
}

/**
 * @param {number} created
 * @returns {Pick<Stripe.Event, "id" | "object" | "created">}
 */
function envelope(created) {
  return { id: `evt_${crypto.randomUUID()}`, object: "event", created };
}

/**
 * @param {string} id
 * @param {State} state
 * @returns {Part<Stripe.Subscription>}
 */
function subscriptionObject(id, { status, price }) {
  return { id, object: "subscription", created: 1, status, items: { object: "list", data: [{ price: { id: price } }] } };
}
