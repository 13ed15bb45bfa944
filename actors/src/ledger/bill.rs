//! The bill: totals by agent, model and day, which retention leaves alone.

use std::collections::BTreeMap;

use jiff::civil::Date;
use tickd_config::Glob;

use super::db::{Ledger, decode};
use super::tx::Tx;
use crate::ports::store::{Scan, StoreError};
use crate::records::{Checkpoint, Counters, Kind, Session, Usage, WORKSPACE, keys};
use crate::rules::bill::{self, Days, Grouping, Line};

const PAGE: usize = 5000;
/// For what no session accounts for.
const UNKNOWN_MODEL: &str = "(unknown)";

impl Tx {
    /// An estimate here is one that will stand.
    pub fn bill(&mut self, day: Date, line: Line<'_>, usage: Usage) {
        if usage.estimated {
            self.add(keys::on_day(keys::BILL_ESTIMATES, day) + &line.key(), usage.spend());
        } else {
            self.add_to_bill(day, line, usage.spend().into());
        }
    }

    pub(super) fn add_to_bill(&mut self, day: Date, line: Line<'_>, amount: Counters) {
        if amount == Counters::default() {
            return;
        }
        let of_all = Line { agent: WORKSPACE, model: "", ..line };
        self.add(keys::on_day(keys::BILL_BY_DAY, day) + &line.key(), amount);
        self.add(format!("{}{}/{}", keys::BILL_BY_MONTH, bill::month(day), line.key()), amount);
        self.add(keys::on_day(keys::BILL_IN_ALL, day) + &of_all.key(), amount);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Total {
    /// What providers have reported.
    pub reported: Counters,
    /// Of that.
    pub rehearsed: Counters,
    /// Beside that.
    pub estimated: Counters,
}

impl Total {
    pub fn add(&mut self, other: Self) {
        self.reported = self.reported + other.reported;
        self.rehearsed = self.rehearsed + other.rehearsed;
        self.estimated = self.estimated + other.estimated;
    }

    fn of(line: Line<'_>, amount: Counters, is_an_estimate: bool) -> Self {
        if is_an_estimate {
            return Self { estimated: amount, ..Self::default() };
        }
        let rehearsed = if line.is_rehearsal { amount } else { Counters::default() };
        Self { reported: amount, rehearsed, ..Self::default() }
    }
}

pub struct BillQuery {
    pub days: Days,
    pub by: Grouping,
    pub agents: Option<Glob>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct EarlierLine {
    day: Date,
    agent: String,
    model: String,
}

impl EarlierLine {
    fn line(&self) -> Line<'_> {
        Line { agent: &self.agent, model: &self.model, is_rehearsal: false }
    }
}

impl Ledger {
    pub async fn bill(&self, query: &BillQuery) -> Result<BTreeMap<String, Total>, StoreError> {
        let BillQuery { days, by, agents } = query;
        let mut totals = BTreeMap::<String, Total>::new();
        let mut add = |period: &str, line: Line<'_>, amount, is_an_estimate| {
            let key = match by {
                Grouping::Agent => line.agent,
                Grouping::Model => line.model,
                Grouping::Day => period,
            };
            if agents.as_ref().is_none_or(|glob| glob.matches(line.agent)) {
                totals.entry(key.into()).or_default().add(Total::of(line, amount, is_an_estimate));
            }
        };
        let by_day = |table, days: Days| (table, days.from.to_string(), days.to.to_string());
        let mut ranges = vec![by_day(keys::BILL_ESTIMATES, *days)];
        if *by == Grouping::Day {
            ranges.push(by_day(if agents.is_some() { keys::BILL_BY_DAY } else { keys::BILL_IN_ALL }, *days));
        } else {
            let portions = days.portions();
            ranges.extend(portions.days.into_iter().map(|days| by_day(keys::BILL_BY_DAY, days)));
            ranges.extend(
                portions.months.map(|days| (keys::BILL_BY_MONTH, bill::month(days.from), bill::month(days.to))),
            );
        }
        for (table, first, last) in ranges {
            let visit = |period: &str, rest: &str, amount| {
                if let Some(line) = Line::from_key(rest) {
                    add(period, line, amount, table == keys::BILL_ESTIMATES);
                }
            };
            self.visit_periods(table, &first, &last, visit).await?;
        }
        for (earlier, amount) in self.unbilled().await?.iter().flatten() {
            if (days.from..=days.to).contains(&earlier.day) {
                add(&earlier.day.to_string(), earlier.line(), *amount, false);
            }
        }
        totals.retain(|_, total| *total != Total::default());
        Ok(totals)
    }

    /// Each counter whose key is `table`, a period from `first` to `last`, a slash and more.
    async fn visit_periods(
        &self,
        table: &str,
        first: &str,
        last: &str,
        mut visit: impl FnMut(&str, &str, Counters),
    ) -> Result<(), StoreError> {
        let mut scan = Scan::ids(table, PAGE).after(Some(first));
        loop {
            let rows = self.rows(Kind::Counters, &scan).await?;
            for (key, value) in &rows {
                match key[table.len()..].split_once('/') {
                    Some((period, rest)) if period <= last => {
                        visit(period, rest, decode(Kind::Counters, key, value).unwrap_or_default())
                    }
                    _ => return Ok(()),
                }
            }
            let Some((last_key, _)) = rows.last().filter(|_| rows.len() == PAGE) else { return Ok(()) };
            scan.after = Some(last_key.clone());
        }
    }

    /// Before anything is charged, so that no call is both in its session and in the bill when those are read.
    pub(super) async fn take_over_spending(&self) -> Result<(), StoreError> {
        let take_over = async || {
            let Some(earlier) = self.unbilled().await? else { return Ok(()) };
            let mut tx = Tx::default();
            tx.insert(&Checkpoint { name: Checkpoint::BILLED.into(), at: self.now() });
            for (earlier, amount) in &earlier {
                tx.add_to_bill(earlier.day, earlier.line(), *amount);
            }
            self.try_commit(tx).await.map(drop)
        };
        self.billed().get_or_try_init(take_over).await.copied()
    }

    /// What a store that has had no bill knows of its spending. `None` once that is in the bill.
    async fn unbilled(&self) -> Result<Option<BTreeMap<EarlierLine, Counters>>, StoreError> {
        if self.get::<Checkpoint>(Checkpoint::BILLED).await?.is_some() {
            return Ok(None);
        }
        let mut lines = self.spent_by_sessions().await?;
        // The daily totals also have extractions, and sessions that are open or gone.
        let mut rests = BTreeMap::<Date, Counters>::new();
        let of_day = |day: &str, payer: &str, amount| {
            if let (Ok(day), WORKSPACE) = (day.parse(), payer) {
                rests.insert(day, amount);
            }
        };
        self.visit_periods(keys::SPENDING, "0", "9999", of_day).await?;
        for (line, amount) in &lines {
            rests.entry(line.day).and_modify(|rest| *rest = *rest - *amount);
        }
        // A session that ran past midnight is ahead of its first day's total, and behind the next one's.
        let mut ahead = Counters::default();
        for (day, rest) in rests {
            let rest = rest + ahead;
            let own = Counters(rest.0.map(|sum| sum.max(0)));
            ahead = rest - own;
            if own.0[0] > 0 {
                lines.insert(EarlierLine { day, agent: WORKSPACE.into(), model: UNKNOWN_MODEL.into() }, own);
            }
        }
        Ok(Some(lines))
    }

    async fn spent_by_sessions(&self) -> Result<BTreeMap<EarlierLine, Counters>, StoreError> {
        let zone = self.workspace().settings.zone.clone();
        let mut lines = BTreeMap::<EarlierLine, Counters>::new();
        let mut add = |session: &Session, amount: Counters| {
            let model = session.model.clone().unwrap_or(UNKNOWN_MODEL.into());
            let day = zone.to_datetime(session.started_at.unwrap_or(session.created_at)).date();
            let sum = lines.entry(EarlierLine { day, agent: session.agent.clone(), model }).or_default();
            *sum = *sum + amount;
        };
        let mut scan = Scan::ids("", PAGE);
        loop {
            let page = self.page::<Session>(scan.clone()).await?;
            for session in page.records.iter().filter(|session| session.usage.tokens() > 0) {
                let amount = Counters::from(session.usage.spend());
                add(session, amount);
                // A caller's usage has its delegates' in it.
                if let Some(parent) = session.parent
                    && let Some(caller) = self.get::<Session>(parent).await?.filter(|caller| caller.usage.tokens() > 0)
                {
                    let nanodollars = if caller.usage.cost_usd.is_some() { amount.0[1] } else { 0 };
                    add(&caller, Counters([-amount.0[0], -nanodollars, 0]));
                }
            }
            if page.next.is_none() {
                return Ok(lines);
            }
            scan = scan.after(page.next);
        }
    }
}
