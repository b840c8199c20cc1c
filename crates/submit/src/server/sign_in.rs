//! The instructor's token, sessions and the key that marks our own forms.

use std::{collections::VecDeque, fs, path::Path, sync::Mutex};

use axum::{
    Form, RequestExt,
    extract::{Request, State},
    http::{HeaderMap, HeaderName, StatusCode, Uri, header},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use cll_pki::files::{self, NewFile};
use serde::Deserialize;

use super::{Shared, assignments::Target, pages};
use crate::{
    course::ADMIN_TOKEN,
    disk::{self, Digest},
    error::{InFile, Kind, Result, invalid},
    sync::lock,
    token,
    web::{self, Failure},
};

const MIN_TOKEN_LEN: usize = 20;

/// One more sign-in ends the oldest session.
const MAX_SESSIONS: usize = 64;

pub(super) fn read_token(folder: &Path) -> Result<String> {
    disk::load(&folder.join(ADMIN_TOKEN), |text| match text.trim() {
        token if token.len() >= MIN_TOKEN_LEN => Ok(token.to_owned()),
        _ => Err(invalid(format!("write at least {MIN_TOKEN_LEN} random characters in it"))),
    })
}

pub(super) fn create_token_if_absent(folder: &Path) -> Result {
    if !folder.join(ADMIN_TOKEN).exists() {
        disk::protect_secrets_in(folder)?;
        files::create_all(folder, &[NewFile::secret(ADMIN_TOKEN, &(token::generate()? + "\n"))])?;
    }
    Ok(())
}

pub(super) struct Sessions {
    token: String,
    /// Differs from folder to folder, since the servers on one host share their cookies.
    cookie_name: String,
    active: Mutex<VecDeque<String>>,
    /// Shows that a form came from our own page.
    pub(super) form_key: String,
}

impl Sessions {
    pub(super) fn of(folder: &Path) -> Result<Self> {
        let path = fs::canonicalize(folder).in_file(folder)?;
        Ok(Self {
            token: read_token(folder)?,
            cookie_name: format!("osrtlp-{:.12}", Digest::of(path.as_os_str().as_encoded_bytes())),
            active: Mutex::default(),
            form_key: token::generate()?,
        })
    }

    fn is_presented(&self, session: &str, headers: &HeaderMap) -> bool {
        let lines = headers.get_all(header::COOKIE).iter();
        lines.map(|line| String::from_utf8_lossy(line.as_bytes())).any(|line| {
            let mut cookies = line.split(';').filter_map(|cookie| cookie.trim().split_once('='));
            cookies.any(|(name, value)| name == self.cookie_name && token::matches(value, session))
        })
    }

    /// The cookie has no `Path`, so browsers scope it to the folder of the sign-in route, wherever
    /// a reverse proxy has put that.
    fn cookie(&self, value: &str, attributes: &str) -> [(HeaderName, String); 1] {
        let name = &self.cookie_name;
        [(header::SET_COOKIE, format!("{name}={value}; HttpOnly; SameSite=Strict{attributes}"))]
    }

    /// Another site can make a browser send the cookie, but neither the key nor a bearer token.
    pub(super) fn check_form(&self, access: Access, form_key: &str) -> Result {
        if access == Access::Token || token::matches(form_key, &self.form_key) {
            return Ok(());
        }
        Err(Kind::Forbidden.because("the form is not ours, or is too old; reload the page"))
    }
}

/// How a request showed that it is the instructor's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Token,
    Session,
}

pub(super) async fn guard(State(service): Shared, mut request: Request, next: Next) -> Response {
    let is_for_whole_term = service.assignments.is_term() && request.uri().path() == "/admin";
    let target = match is_for_whole_term {
        true => None,
        false => request.extract_parts_with_state::<Target, _>(&service).await.ok(),
    };
    let (sessions, headers) = (&service.sessions, request.headers());
    let tokens = [Some(&sessions.token), target.as_ref().map(|it| &it.assignment.admin_token)];
    let is_token = |given| tokens.into_iter().flatten().any(|token| token::matches(given, token));
    let access = if web::bearer(headers).is_some_and(is_token) {
        Access::Token
    } else if lock(&sessions.active).iter().any(|session| sessions.is_presented(session, headers)) {
        Access::Session
    } else {
        return ask_for_token(request.uri(), "");
    };
    request.extensions_mut().insert(access);
    next.run(request).await
}

fn ask_for_token(uri: &Uri, complaint: &str) -> Response {
    let page = pages::instructor::sign_in(&web::link_to_root(uri.path()), complaint);
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], page).into_response()
}

#[derive(Deserialize)]
pub(super) struct SignIn {
    token: String,
}

pub(super) async fn sign_in(
    State(service): Shared,
    uri: Uri,
    headers: HeaderMap,
    Form(form): Form<SignIn>,
) -> Result<Response, Failure> {
    let sessions = &service.sessions;
    if !token::matches(&form.token, &sessions.token) {
        return Ok(ask_for_token(&uri, "That is not the token in admin.token."));
    }
    let (session, mut active) = (token::generate()?, lock(&sessions.active));
    active.push_front(session.clone());
    active.truncate(MAX_SESSIONS);
    let protocol = web::header_text(&headers, HeaderName::from_static("x-forwarded-proto"));
    let is_secure = service.options.tls.is_some() || protocol == "https";
    let cookie = sessions.cookie(&session, if is_secure { "; Secure" } else { "" });
    Ok((cookie, Redirect::to(&(web::link_to_root(uri.path()) + "admin"))).into_response())
}

#[derive(Deserialize)]
pub(super) struct SignOut {
    form_key: String,
}

pub(super) async fn sign_out(
    State(service): Shared,
    headers: HeaderMap,
    Form(form): Form<SignOut>,
) -> Response {
    let sessions = &service.sessions;
    if let Err(error) = sessions.check_form(Access::Session, &form.form_key) {
        return Failure::from(error).page("./", "./admin");
    }
    lock(&sessions.active).retain(|session| !sessions.is_presented(session, &headers));
    (sessions.cookie("", "; Max-Age=0"), Redirect::to("./admin")).into_response()
}
