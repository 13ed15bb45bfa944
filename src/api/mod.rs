//! The HTTP API. The OpenAPI document is generated from these handlers.

mod access;
mod agents;
mod alerts;
mod approvals;
mod backfill;
mod costs;
mod digest;
mod extract;
mod hooks;
mod inbox;
mod jobs;
mod links;
mod memory;
mod observe;
pub mod replies;
mod roster;
mod sessions;
mod sources;
mod timeline;
mod transcript;
mod views;

use std::sync::Arc;

use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use serde::{Deserialize, Serialize};
use tickd_actors::Handle;
use tickd_actors::ports::store::StoreError;
use tickd_actors::records::RequestError;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};
use utoipa::{OpenApi, ToSchema};
use utoipa_axum::router::OpenApiRouter;

pub use access::Access;

type Routes = OpenApiRouter<Handle>;
type Shared = axum::extract::State<Handle>;
type Answer<T> = Result<Json<T>, ApiError>;
type Accepted<T> = Result<(StatusCode, Json<T>), ApiError>;

#[derive(Debug)]
pub struct ApiError(StatusCode, String);

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    pub error: ErrorDetail,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ErrorDetail {
    /// The HTTP status as one word, such as `not_found`.
    code: String,
    pub message: String,
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let code = self.0.canonical_reason().unwrap_or("error").to_lowercase().replace(' ', "_");
        let mut response =
            (self.0, Json(ErrorBody { error: ErrorDetail { code, message: crate::logging::masked(&self.1) } }))
                .into_response();
        if self.0 == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert("www-authenticate", axum::http::HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl From<RequestError> for ApiError {
    fn from(refusal: RequestError) -> Self {
        let status = match refusal {
            RequestError::Invalid(_) => StatusCode::BAD_REQUEST,
            RequestError::NotFound(_) => StatusCode::NOT_FOUND,
            RequestError::Conflict(_) => StatusCode::CONFLICT,
            RequestError::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            RequestError::Full(_) => StatusCode::TOO_MANY_REQUESTS,
            RequestError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, refusal.to_string())
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        RequestError::from(error).into()
    }
}

fn accepted<T>(body: T) -> Accepted<T> {
    Ok((StatusCode::ACCEPTED, Json(body)))
}

#[derive(OpenApi)]
#[openapi(info(title = "tickd"), components(schemas(ErrorBody)), security(("token" = [])))]
struct Document;

fn routes() -> Routes {
    let parts = [
        observe::routes,
        agents::routes,
        backfill::routes,
        sessions::routes,
        inbox::routes,
        sources::routes,
        hooks::routes,
        alerts::routes,
        memory::routes,
        jobs::routes,
        approvals::routes,
        costs::routes,
        digest::routes,
        roster::routes,
        timeline::routes,
    ];
    parts.into_iter().fold(Routes::with_openapi(Document::openapi()), |all, part| all.merge(part()))
}

fn document(require_token: bool) -> utoipa::openapi::OpenApi {
    let mut document = routes().into_openapi();
    document
        .components
        .get_or_insert_default()
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    let content = ContentBuilder::new().schema(Some(Ref::from_schema_name("ErrorBody"))).build();
    let error = ResponseBuilder::new().description("An error").content("application/json", content).build();
    let optional = [SecurityRequirement::default(), SecurityRequirement::new("token", [""; 0])];
    for (path, item) in &mut document.paths.paths {
        for (operation, reading) in [(&mut item.get, true), (&mut item.post, false), (&mut item.delete, false)] {
            let Some(operation) = operation else { continue };
            operation.responses.responses.insert("default".into(), error.clone().into());
            if access::needs_no_token(path, reading, !require_token) {
                operation.security = Some(optional.to_vec());
            }
        }
    }
    document
}

/// With no `access`, whoever can call the router may do anything. That is for a command that holds the store itself.
pub fn router(handle: Handle, access: Option<Access>) -> Router {
    let describe = async |handle: Shared| Json(document(handle.workspace().settings.server.require_token));
    let router = Router::from(routes())
        .route("/openapi.json", get(describe))
        .merge(links::routes())
        .with_state(handle.clone())
        .merge(crate::dashboard::routes())
        .fallback(async |uri: Uri| {
            ApiError(StatusCode::NOT_FOUND, format!("there is no route {}; see /openapi.json", uri.path()))
        })
        .method_not_allowed_fallback(async |method: Method| {
            ApiError(StatusCode::METHOD_NOT_ALLOWED, format!("this route does not take {method}"))
        })
        .layer(axum::extract::DefaultBodyLimit::disable())
        .layer(middleware::from_fn(extract::limit_body));
    match access {
        Some(access) => router.layer(middleware::from_fn_with_state((handle, Arc::new(access)), access::check)),
        None => router,
    }
}
