//! A subscription's present state, from events that come late, twice, in any order, and dated only to the second.

use serde::{Deserialize, Serialize};

use crate::words::words;

words! {
    /// From worst to best for the customer.
    pub enum Status {
        Incomplete = "incomplete",
        IncompleteExpired = "incomplete_expired",
        Canceled = "canceled",
        Paused = "paused",
        Unpaid = "unpaid",
        PastDue = "past_due",
        Trialing = "trialing",
        Active = "active",
    }
}

impl Status {
    /// Stripe never changes it again.
    fn is_final(self) -> bool {
        matches!(self, Self::Canceled | Self::IncompleteExpired)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct State {
    pub status: Status,
    pub prices: Vec<String>,
}

/// What one event did.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub event: String,
    pub at: i64,
    pub before: Option<State>,
    pub after: State,
}

/// The steps of the latest second.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct History(Vec<Step>);

impl History {
    pub fn add(&mut self, step: Step) {
        if self.0.iter().all(|known| known.event != step.event) {
            self.0.push(step);
        }
        let lateness = |step: &Step| (step.after.status.is_final(), step.at);
        let latest = self.0.iter().map(lateness).max();
        self.0.retain(|step| Some(lateness(step)) == latest);
    }

    /// Steps form a chain, which ends at the state that was entered more often than it was left. If they went in a
    /// circle, the customer gets the benefit of the doubt.
    pub fn state(&self) -> Option<&State> {
        let stays = |state: &State| -> i32 {
            let net = |step: &Step| i32::from(step.after == *state) - i32::from(step.before.as_ref() == Some(state));
            self.0.iter().map(net).sum()
        };
        self.0.iter().map(|step| &step.after).max_by_key(|state| (stays(state), *state))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::{History, State, Status, Step};

    /// A subscription's steps, in order. Many share a second, and none comes back to an earlier state.
    fn life() -> impl Strategy<Value = Vec<Step>> {
        let statuses = [Status::Incomplete, Status::Unpaid, Status::PastDue, Status::Active];
        let states = statuses
            .into_iter()
            .flat_map(|status| ["a", "b"].map(|price| State { status, prices: vec![price.into()] }));
        let states = prop::sample::subsequence(states.collect::<Vec<_>>(), 1..=8).prop_shuffle();
        (states, any::<[bool; 9]>(), any::<bool>()).prop_map(|(mut states, pauses, is_canceled)| {
            states.extend(is_canceled.then(|| State { status: Status::Canceled, prices: Vec::new() }));
            let step = |nth: usize| Step {
                event: nth.to_string(),
                at: pauses[..nth].iter().map(|pause| i64::from(*pause)).sum(),
                before: states[..nth].last().cloned(),
                after: states[nth].clone(),
            };
            (0..states.len()).map(step).collect()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_order_and_any_repeats_end_in_the_last_state(
            (life, delivered) in life().prop_flat_map(|life| {
                let with_repeats = life.iter().chain(life.iter().step_by(2)).cloned().collect::<Vec<_>>();
                (Just(life), Just(with_repeats).prop_shuffle())
            })
        ) {
            let mut history = History::default();
            delivered.into_iter().for_each(|step| history.add(step));
            prop_assert_eq!(history.state(), life.last().map(|step| &step.after));
        }
    }
}
