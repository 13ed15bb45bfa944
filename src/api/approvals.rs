//! Calls and questions that wait for a person.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tickd_actors::{
    ledger::Page,
    records::{Approval, Ruling, Verdict},
    rules::approvals::Choice,
};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Answer, ApiError, Routes, Shared,
    extract::{self, Body, Paging, Path, Query},
    views::Paged,
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_approvals)).routes(routes!(decide_approval))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approvals {
    pub approvals: Vec<Approval>,
    pub next_cursor: Option<String>,
}

impl Paged for Approvals {
    type Item = Approval;

    fn into_page(self) -> Page<Approval> {
        Page { records: self.approvals, next: self.next_cursor }
    }
}

/// List the calls that wait for a person
#[utoipa::path(get, path = "/approvals", params(Paging), responses((status = 200, body = Approvals)))]
async fn list_approvals(State(handle): Shared, Query(paging): Query<Paging>) -> Answer<Approvals> {
    let page = handle.ledger().waiting_approvals(paging.or_first(100)?).await?;
    Ok(Json(Approvals { approvals: page.records, next_cursor: page.next }))
}

#[derive(Deserialize, ToSchema)]
struct Decision {
    #[schema(value_type = Verdict, required = true)]
    decision: Option<Verdict>,
    /// For the model, with a denial.
    reason: Option<String>,
    /// All of them, to be run in place of the model's.
    arguments: Option<Value>,
    /// To a question.
    answer: Option<String>,
}

impl Decision {
    fn choice(self) -> Result<Choice, ApiError> {
        match (self.decision, self.arguments, self.answer) {
            (Some(Verdict::Deny), None, None) => Ok(Choice::Deny { reason: self.reason }),
            (Some(Verdict::Approve), None, None) => Ok(Choice::Approve),
            (Some(Verdict::Approve) | None, Some(edited), None) => Ok(Choice::ApproveWith(edited)),
            (Some(Verdict::Approve) | None, None, Some(answer)) => Ok(Choice::Answer(answer)),
            _ => Err(extract::invalid(
                "give `decision`: `approve`, with any `arguments`, or `deny`, with any `reason`; or else give `answer`",
            )),
        }
    }
}

/// Approve or deny a call, or answer a question
#[utoipa::path(
    post,
    path = "/approvals/{id}",
    params(("id" = String, Path)),
    request_body = Decision,
    responses((status = 200, body = Approval)),
)]
async fn decide_approval(
    State(handle): Shared,
    Path(id): Path<String>,
    Body(body): Body<Decision>,
) -> Answer<Approval> {
    let choice = body.choice()?;
    let waiting = extract::record(&handle, "waiting approval", &id).await?;
    let signed = Ruling { by: "the operator".into(), via: "the API".into(), ..Ruling::default() };
    Ok(Json(handle.ledger().decide(waiting, choice, signed).await?))
}
