//! Model tokens, by day, person and client.

use std::collections::BTreeMap;

use time::Date;
use uuid::Uuid;

use crate::domain::access::{Administer, Permit, Read};
use crate::domain::{Core, Result};

/// The most people or clients that a report names. The rest share one row.
const MAX_NAMES: usize = 100;

/// Whom a model call is counted for.
#[derive(Clone)]
pub(in crate::domain) struct Spender {
    pub workspace: Uuid,
    pub person: String,
    /// `None` in the console.
    pub client: Option<String>,
    pub own_model: bool,
}

pub(in crate::domain) async fn count_tokens(core: &Core, spender: &Spender, tokens: i64) -> Result<()> {
    sqlx::query!(
        "INSERT INTO model_usage (workspace_id, day, person, client, own_model, tokens) VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (workspace_id, day, person, client, own_model) DO UPDATE SET tokens = model_usage.tokens + $6",
        spender.workspace,
        core.now().date(),
        spender.person,
        spender.client.as_deref().unwrap_or("Console"),
        spender.own_model,
        tokens,
    )
    .execute(core.db.pool())
    .await?;
    Ok(())
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Tokens {
    /// On the operator's model, and so against the allowance.
    pub plan: i64,
    pub own: i64,
}

impl Tokens {
    pub fn all(&self) -> i64 {
        self.plan + self.own
    }

    fn plus(self, other: Self) -> Self {
        Self { plan: self.plan + other.plan, own: self.own + other.own }
    }
}

/// One calendar month in UTC: everyone's tokens for an admin, and for anyone else their own.
#[derive(Default)]
pub struct Report {
    pub total: Tokens,
    /// Only days with tokens.
    pub days: BTreeMap<Date, Tokens>,
    /// Most first, like `clients`.
    pub people: Vec<(String, Tokens)>,
    pub clients: Vec<(String, Tokens)>,
    /// What the whole workspace took from its allowance.
    pub charged: i64,
    /// Whether there are tokens in an earlier month.
    pub has_earlier: bool,
}

/// `first_day` is the first of a month.
pub async fn report(core: &Core, permit: &Permit<'_, Read>, first_day: Date) -> Result<Report> {
    let only = (!permit.may::<Administer>()).then_some(permit.name.as_str());
    let around = sqlx::query!(
        r#"SELECT (SELECT coalesce(sum(tokens), 0)::bigint FROM model_usage WHERE workspace_id = $1 AND NOT own_model
                   AND day >= $2 AND day < ($2 + interval '1 month')::date) AS "charged!",
                  EXISTS (SELECT FROM model_usage WHERE workspace_id = $1 AND day < $2 AND coalesce(person = $3, true)) AS "has_earlier!""#,
        permit.workspace,
        first_day,
        only,
    );
    let around = around.fetch_one(core.db.pool()).await?;
    let sums = sqlx::query!(
        r#"SELECT day AS "day?", person AS "person?", client AS "client?",
                  coalesce(sum(tokens) FILTER (WHERE NOT own_model), 0)::bigint AS "plan!",
                  coalesce(sum(tokens) FILTER (WHERE own_model), 0)::bigint AS "own!"
           FROM model_usage
           WHERE workspace_id = $1 AND day >= $2 AND day < ($2 + interval '1 month')::date AND coalesce(person = $3, true)
           GROUP BY GROUPING SETS (day, person, client, ()) ORDER BY sum(tokens) DESC, person, client"#,
        permit.workspace,
        first_day,
        only,
    );
    let mut report = Report { charged: around.charged, has_earlier: around.has_earlier, ..Report::default() };
    for sum in sums.fetch_all(core.db.pool()).await? {
        let tokens = Tokens { plan: sum.plan, own: sum.own };
        match (sum.day, sum.person, sum.client) {
            (Some(day), ..) => report.days.extend([(day, tokens)]),
            (_, Some(person), _) => report.people.push((person, tokens)),
            (.., Some(client)) => report.clients.push((client, tokens)),
            _ => report.total = tokens,
        }
    }
    for names in [&mut report.people, &mut report.clients] {
        if let Some(rest) = names.drain(MAX_NAMES.min(names.len())..).map(|(_, tokens)| tokens).reduce(Tokens::plus) {
            names.push(("All others".into(), rest));
        }
    }
    Ok(report)
}
