//! What each agent, and the workspace, has spent today.

use tickd_config::{Agent, Budget};

use super::{Ledger, Tx};
use crate::{
    ports::store::StoreError,
    records::{Counters, Failure, IncidentKey, Reason, Spend, Usage, WORKSPACE, keys},
    rules::{
        budget::{self, BudgetLevel},
        incidents::NewIncident,
    },
};

pub enum DailyBudgets {
    Open(Accounts),
    Spent(Failure),
}

/// The sums that one call is charged to. They are those of the day on which it began.
#[derive(Default)]
pub struct Accounts(Vec<String>);

impl Accounts {
    pub fn charge(&self, tx: &mut Tx, estimate: Usage) {
        for account in &self.0 {
            tx.add(account.clone(), estimate.spend());
        }
    }

    pub fn correct(&self, tx: &mut Tx, estimate: Usage, actual: Usage) {
        for account in &self.0 {
            tx.add(account.clone(), Counters::from(actual.spend()) - estimate.spend().into());
        }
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

    pub(super) async fn budget_level(&self, payer: &str, budget: &Budget) -> Result<BudgetLevel, StoreError> {
        if *budget == Budget::default() {
            return Ok(BudgetLevel::Fine);
        }
        Ok(budget::daily(self.spent_today(payer).await?, budget))
    }

    /// Of these agents and of the workspace. Adds to `tx` a warning for each ceiling that is newly near.
    pub(crate) async fn check_daily_budgets(&self, tx: &mut Tx, agents: &[&Agent]) -> Result<DailyBudgets, StoreError> {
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
            match self.budget_level(payer, &budget).await? {
                BudgetLevel::Fine => {}
                BudgetLevel::Near(what) => {
                    if self.incident(payer, &IncidentKey::BudgetWarning).await?.is_none() {
                        let message = format!("{who} has used 80% of today's budget: {what}");
                        self.raise(tx, NewIncident::new(payer, IncidentKey::BudgetWarning, message)).await?;
                    }
                }
                BudgetLevel::Spent(what) => {
                    let failure = Failure::new(Reason::Budget, format!("{who} has spent today's budget: {what}"));
                    return Ok(DailyBudgets::Spent(Failure { daily_budget_of: Some(payer.into()), ..failure }));
                }
            }
        }
        Ok(DailyBudgets::Open(Accounts(accounts)))
    }
}
