//! Seeded sequences of authorize, refresh, replay, use, waiting and revoke on two nodes, against a model of the rules.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;

// In hours. Time passes in fives, so the real time that the test takes never decides a comparison.
const WAITS: &[i64] = &[5, 5, 5, 5, 10, 10, 25, 360, 715];
const GRACE: i64 = 7;
const ACCESS_LIFETIME: i64 = 27;
const CODE_REMEMBERED: i64 = 24;
const IDLE_LIMIT: i64 = 30 * 24;
const OLD_TOKEN_REMEMBERED: i64 = 61 * 24;

/// A number says how many tokens back from the newest to reach.
#[derive(Debug, Clone, Copy)]
enum Step {
    Authorize,
    ReplayCode,
    Refresh(usize),
    Use(usize),
    Wait(i64),
    Revoke(usize),
}

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        2 => Just(Step::Authorize),
        1 => Just(Step::ReplayCode),
        20 => select(&[0, 0, 0, 1, 1, 2][..]).prop_map(Step::Refresh),
        12 => (0..3_usize).prop_map(Step::Use),
        8 => select(WAITS).prop_map(Step::Wait),
        1 => (0..2_usize).prop_map(Step::Revoke),
    ]
}

struct Issued {
    token: String,
    at: i64,
    generation: usize,
}

#[derive(Default)]
struct Connection {
    code: String,
    refresh_tokens: Vec<Issued>,
    access_tokens: Vec<Issued>,
    used_generation: usize,
    active_at: i64,
    ended: bool,
}

fn back(tokens: &[Issued], steps: usize) -> &Issued {
    &tokens[tokens.len().saturating_sub(steps + 1)]
}

impl Connection {
    fn generation(&self) -> usize {
        self.refresh_tokens.len()
    }

    /// Checks that a reply holds a new refresh token, or the current one.
    fn receive(&mut self, reply: &Reply, now: i64, rotated: bool) {
        let tokens = reply.is(200).json();
        let token = tokens["refresh_token"].str().to_owned();
        if rotated {
            assert!(self.refresh_tokens.iter().all(|earlier| earlier.token != token));
            self.refresh_tokens.push(Issued { token, at: now, generation: self.generation() + 1 });
        } else {
            assert_eq!(token, back(&self.refresh_tokens, 0).token);
        }
        let token = tokens["access_token"].str().into();
        self.access_tokens.push(Issued { token, at: now, generation: self.generation() });
        self.active_at = now;
    }

    async fn refresh(&mut self, mut assistant: Assistant, steps: usize, now: i64) -> &'static str {
        let presented = back(&self.refresh_tokens, steps);
        assistant.refresh_token.clone_from(&presented.token);
        let (rule, granted) = match self.refresh_tokens.get(presented.generation) {
            _ if self.ended => ("refresh after the end", false),
            None => ("rotation", true),
            Some(_) if now - presented.at >= OLD_TOKEN_REMEMBERED => ("forgotten", false),
            Some(next) if now - next.at < GRACE => ("grace", true),
            Some(next) if next.generation == self.generation() && self.used_generation < next.generation => {
                ("lost reply", true)
            }
            Some(_) => ("theft", false),
        };
        self.ended |= rule == "theft";
        match assistant.refresh().await {
            reply if granted => self.receive(&reply, now, rule == "rotation"),
            reply => assert_refused(&reply, "invalid_grant", ""),
        }
        rule
    }

    async fn call(&mut self, mut assistant: Assistant, steps: usize, now: i64) -> &'static str {
        let presented = back(&self.access_tokens, steps);
        assistant.access_token.clone_from(&presented.token);
        let (rule, status) = if self.ended {
            ("call after the end", 401)
        } else if now - presented.at > ACCESS_LIFETIME {
            ("expired", 401)
        } else {
            (self.used_generation, self.active_at) = (self.used_generation.max(presented.generation), now);
            ("call", 200)
        };
        whoami(&assistant).await.is(status);
        rule
    }
}

#[tokio::test]
async fn any_sequence_of_grants_follows_the_model() {
    let app = App::with(|settings| {
        settings.domain.refresh_grace = GRACE.hours().unsigned_abs();
        settings.domain.access_token_ttl = ACCESS_LIFETIME.hours().unsigned_abs();
    })
    .await;
    let (client, second) = (Assistant::register(&app).await, app.add_node().await);
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(3), ..Config::default() });
    let steps = vec((any_step(), any::<Index>(), any::<bool>()), 800).new_tree(&mut runner).unwrap().current();

    let (mut connections, mut rules, mut now) = (Vec::<Connection>::new(), BTreeSet::new(), 0);
    for (step, which, on_second) in steps {
        let assistant = client.on(if on_second { &second } else { &app });
        let step = if connections.iter().rev().take(2).all(|recent| recent.ended) { Step::Authorize } else { step };
        let chosen = connections.len().saturating_sub(1 + which.index(2));
        println!("hour {now}: {step:?} on connection {chosen}");
        rules.insert(match step {
            Step::Authorize => {
                owners_page(&app).await.is(200);
                let mut connection = Connection { code: code_for(app.owner(), &client).await, ..Connection::default() };
                connection.receive(&assistant.exchange(&connection.code).await, now, true);
                connections.push(connection);
                "consent"
            }
            Step::ReplayCode => {
                let connection = &mut connections[chosen];
                assert_refused(&assistant.exchange(&connection.code).await, "invalid_grant", "");
                connection.ended |= now - connection.refresh_tokens[0].at < CODE_REMEMBERED;
                "replayed code"
            }
            Step::Refresh(steps) => connections[chosen].refresh(assistant, steps, now).await,
            Step::Use(steps) => connections[chosen].call(assistant, steps, now).await,
            Step::Wait(hours) => {
                app.pass(hours.hours()).await;
                now += hours;
                connections
                    .iter_mut()
                    .for_each(|connection| connection.ended |= now - connection.active_at >= IDLE_LIMIT);
                "wait"
            }
            Step::Revoke(steps) => {
                let connection = &mut connections[chosen];
                let presented = back(&connection.refresh_tokens, steps);
                assistant.node.post("/oauth/revoke").fields(&[("token", &presented.token)]).fetch().await.is(200);
                connection.ended |= steps == 0 || now - presented.at < OLD_TOKEN_REMEMBERED;
                "revoke"
            }
        });
    }

    let ended = connections.iter().filter(|connection| connection.ended).count();
    assert_eq!(app.audit("connection.revoked").await.len(), ended);
    for rule in [
        "rotation",
        "grace",
        "lost reply",
        "theft",
        "refresh after the end",
        "call",
        "expired",
        "call after the end",
        "replayed code",
        "revoke",
    ] {
        assert!(rules.contains(rule), "the sequence never reached: {rule}");
    }
}
