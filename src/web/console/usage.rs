//! Settings → Usage: a month's model tokens.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use time::macros::format_description;
use time::{Date, Duration};

use super::{Fields, Member, PageResult, page, show};
use crate::domain::plans::usage::{self, Report, Tokens};
use crate::domain::plans::{Limit, standing};
use crate::domain::{Error, Result};
use crate::infra::text;
use crate::web::App;
use crate::web::routes::Routes;

const PATH: &str = "/settings/usage";
/// The chart's height in its own units.
const HEIGHT: i64 = 200;

pub(super) fn routes() -> Routes {
    Routes::default().get(PATH, view)
}

#[derive(Template)]
#[template(path = "usage.html")]
struct UsagePage<'a> {
    member: &'a Member,
    /// Its first day.
    month: Date,
    report: Report,
    allowance: Option<i64>,
    chart: Chart,
    earlier: Option<String>,
    /// `None` in the present month.
    later: Option<String>,
}

impl UsagePage<'_> {
    fn is_spent(&self) -> bool {
        self.allowance.is_some_and(|most| self.report.charged >= most)
    }
}

struct Chart {
    /// The tokens at its top edge.
    top: i64,
    bars: Vec<Bar>,
}

/// One day, with the workspace's own model stacked on the plan's.
struct Bar {
    day: Date,
    tokens: i64,
    plan_height: i64,
    own_height: i64,
}

impl Chart {
    fn of(month: Date, report: &Report) -> Self {
        let most = report.days.values().map(Tokens::all).max().unwrap_or(0).max(10).unsigned_abs();
        let top = most.next_multiple_of(10_u64.pow(most.ilog10()));
        // Rounded up, so that a day with any tokens shows.
        let height = |tokens: i64| (tokens.unsigned_abs() * HEIGHT as u64).div_ceil(top) as i64;
        let days =
            std::iter::successors(Some(month), |day| day.next_day()).take_while(|day| day.month() == month.month());
        let bars = days.map(|day| {
            let tokens = report.days.get(&day).copied().unwrap_or_default();
            Bar { day, tokens: tokens.all(), plan_height: height(tokens.plan), own_height: height(tokens.own) }
        });
        Self { top: top as i64, bars: bars.collect() }
    }
}

#[derive(Deserialize)]
struct Query {
    month: Option<String>,
}

async fn view(State(app): State<App>, member: Member, Fields(query): Fields<Query>) -> PageResult {
    let (permit, this_month) = (member.permit()?, first_day(app.now().date()));
    let month = query.month.as_deref().map(parse_month).transpose()?.map_or(this_month, |month| month.min(this_month));
    let report = usage::report(&app, &permit, month).await?;
    let link = |day: Date| {
        let month = format!("{}-{:02}", day.year(), u8::from(day.month()));
        show::link(PATH, &[("month", &month), ("workspace", &member.workspace.to_string())])
    };
    page(&UsagePage {
        member: &member,
        month,
        allowance: standing::get(&app, &permit).await?.limit(Limit::MonthlyTokens),
        chart: Chart::of(month, &report),
        earlier: report.has_earlier.then(|| link(month - Duration::DAY)),
        later: (month < this_month).then(|| link(month + Duration::days(31))),
        report,
    })
}

fn first_day(day: Date) -> Date {
    day.replace_day(1).unwrap_or(day)
}

fn parse_month(typed: &str) -> Result<Date> {
    let month = Date::parse(&format!("{}-01", text::trim(typed)), format_description!("[year]-[month]-[day]"));
    month.ok().filter(|month| month.year() > 0).ok_or_else(|| Error::Invalid("A month is written like 2026-03.".into()))
}

fn day_name(day: &Date) -> String {
    format!("{} {}", day.day(), day.month())
}

/// Templates pass references.
fn grouped(number: &i64) -> String {
    text::thousands(*number)
}
