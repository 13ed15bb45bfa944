//! What each agent, and the workspace, has spent today.

use std::ops::Add;

use jiff::ToSpan;
use jiff::civil::Date;
use tickd_config::{Agent, Budget};
use uuid::Uuid;

use super::{Ledger, Tx};
use crate::ports::store::{Change, StoreError};
use crate::records::{Counters, Failure, IncidentKey, Kind, Reason, Spend, Usage, WORKSPACE, keys};
use crate::rules::bill::Line;
use crate::rules::budget::{self, BudgetLevel};
use crate::rules::incidents::NewIncident;

pub enum DailyBudgets {
    Open(Accounts),
    Spent(Failure),
}

/// The sums that one call is charged to. They are those of the day on which it began.
pub struct Accounts {
    budgets: Vec<String>,
    day: Date,
    /// The one that makes the call, which alone is billed for it.
    agent: String,
    call: Uuid,
}

impl Accounts {
    fn line<'a>(&'a self, model: &'a str) -> Line<'a> {
        Line { agent: &self.agent, model, is_rehearsal: false }
    }

    /// It stays if nothing answers the call.
    fn estimate_key(&self, model: &str) -> String {
        format!("{}{}#{}", keys::on_day(keys::BILL_ESTIMATES, self.day), self.line(model).key(), self.call)
    }

    pub fn charge(&self, tx: &mut Tx, model: &str, usage: Usage) {
        for account in &self.budgets {
            tx.add(account.clone(), usage.spend());
        }
        if usage.estimated {
            tx.add(self.estimate_key(model), usage.spend());
        } else {
            tx.bill(self.day, self.line(model), usage);
        }
    }

    pub fn correct(&self, tx: &mut Tx, model: &str, charged: Usage, actual: Usage) {
        for account in &self.budgets {
            tx.add(account.clone(), Counters::from(actual.spend()) - charged.spend().into());
        }
        if charged.estimated {
            tx.change(Change::Delete(Kind::Counters, self.estimate_key(model)));
        } else {
            tx.add_to_bill(self.day, self.line(model), Counters::default() - charged.spend().into());
        }
        tx.bill(self.day, self.line(model), actual);
    }
}

impl Ledger {
    fn account_of(&self, payer: &str) -> String {
        keys::on_day(keys::SPENDING, self.today()) + payer
    }

    /// `payer` is an agent, or [`WORKSPACE`].
    pub async fn spent_today(&self, payer: &str) -> Result<Spend, StoreError> {
        self.counters(&self.account_of(payer)).await
    }

    /// As it is once `held` has been committed.
    pub(super) async fn budget_level(
        &self,
        payer: &str,
        budget: &Budget,
        held: &Tx,
    ) -> Result<BudgetLevel, StoreError> {
        if *budget == Budget::default() {
            return Ok(BudgetLevel::Fine);
        }
        let today = self.today();
        let read = |day| async move {
            let account = keys::on_day(keys::SPENDING, day) + payer;
            Ok::<_, StoreError>(self.counters::<Counters>(&account).await? + held.added_to(&account))
        };
        let of_day = budget::daily(read(today).await?.into(), budget);
        if budget.usd_per_month.is_none() {
            return Ok(of_day);
        }
        let days = today.first_of_month().series(1.days()).take_while(|day| *day <= today);
        let of_days = futures_util::future::try_join_all(days.map(read)).await?;
        let of_month = budget::monthly(of_days.into_iter().fold(Counters::default(), Counters::add).into(), budget);
        Ok(of_month.worse(of_day))
    }

    /// Of these agents and of the workspace. Adds to `tx` a warning for each ceiling that is newly near.
    pub(crate) async fn check_daily_budgets(
        &self,
        tx: &mut Tx,
        agents: &[&Agent],
        held: &Tx,
    ) -> Result<DailyBudgets, StoreError> {
        self.take_over_spending().await?;
        let mut payers: Vec<_> = agents.iter().map(|agent| (agent.name.as_str(), agent.budget)).collect();
        payers.push((WORKSPACE, self.workspace().settings.budget));
        let mut accounts = Vec::new();
        for (payer, budget) in payers {
            let account = self.account_of(payer);
            if accounts.contains(&account) {
                continue;
            }
            accounts.push(account);
            let who = if payer == WORKSPACE { "the workspace" } else { payer };
            match self.budget_level(payer, &budget, held).await? {
                BudgetLevel::Fine => {}
                BudgetLevel::Near(what) => {
                    if self.incident(payer, &IncidentKey::BudgetWarning).await?.is_none() {
                        let message = format!("{who} has used 80% of {}: {what}", budget::named(&what));
                        self.raise(tx, NewIncident::new(payer, IncidentKey::BudgetWarning, message)).await?;
                    }
                }
                BudgetLevel::Spent(what) => {
                    let failure =
                        Failure::new(Reason::Budget, format!("{who} has spent {}: {what}", budget::named(&what)));
                    return Ok(DailyBudgets::Spent(Failure { daily_budget_of: Some(payer.into()), ..failure }));
                }
            }
        }
        Ok(DailyBudgets::Open(Accounts {
            budgets: accounts,
            day: self.today(),
            agent: agents.last().map_or(WORKSPACE, |agent| &agent.name).into(),
            call: self.new_id(),
        }))
    }
}
