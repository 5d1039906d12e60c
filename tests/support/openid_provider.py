"""A real OpenID provider on loopback: Django OAuth Toolkit, with Django's own sign-in form.

Run it with a folder for its database and a redirect URI. It prints its issuer. As a strict
provider does, it gives addresses and groups only at its UserInfo endpoint.
"""

import sys
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

CLIENT_ID, CLIENT_SECRET, PASSWORD = "inbox", "the-client-secret", "correct horse"
ACCOUNTS = {
    "ana": {"email": "Ana@example.com", "email_verified": True, "groups": ["finance"]},
    "ben": {"email": "ben@example.com", "email_verified": True, "groups": ["finance", "staff"]},
    "eve": {"email": "ana@example.com", "email_verified": False, "groups": []},
}
LOGIN = '<form method="post">{% csrf_token %}{{ form }}<button>Log in</button></form>'

urlpatterns = []


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True  # a browser opens connections that it never uses


def __getattr__(name):
    """Django asks for the validator once it is set up, and only then can its base be imported."""
    if name != "Validator":
        raise AttributeError(name)
    from oauth2_provider.oauth2_validators import OAuth2Validator

    class Validator(OAuth2Validator):
        def get_additional_claims(self, request):
            return {"sub": f"id-of-{request.user.username}"}

        def get_userinfo_claims(self, request):
            return super().get_userinfo_claims(request) | ACCOUNTS[request.user.username]

    return Validator


def configure(folder):
    import django
    from django.conf import settings
    from joserfc.jwk import RSAKey

    templates = [("django.template.loaders.locmem.Loader", {"registration/login.html": LOGIN})]
    settings.configure(
        SECRET_KEY="only for tests",
        ALLOWED_HOSTS=["localhost"],
        ROOT_URLCONF=__name__,
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "oauth2_provider"],
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ],
        SESSION_ENGINE="django.contrib.sessions.backends.signed_cookies",
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{folder}/op.db"}},
        MIGRATION_MODULES=dict.fromkeys(["auth", "contenttypes", "oauth2_provider"]),
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],  # for speed
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "OPTIONS": {"loaders": templates},
            }
        ],
        OAUTH2_PROVIDER={
            "OIDC_ENABLED": True,
            "OIDC_RSA_PRIVATE_KEY": RSAKey.generate_key(2048).as_pem(private=True).decode(),
            "PKCE_REQUIRED": True,
            "SCOPES": dict.fromkeys(["openid", "email", "profile"], ""),
            "OAUTH2_VALIDATOR_CLASS": f"{__name__}.Validator",
        },
    )
    django.setup()


def main(folder, redirect_uri):
    configure(folder)
    from django.contrib.auth.models import User
    from django.contrib.auth.views import LoginView
    from django.core.management import call_command
    from django.core.wsgi import get_wsgi_application
    from django.urls import include, path
    from oauth2_provider.models import Application

    urlpatterns.append(path("o/", include("oauth2_provider.urls")))
    urlpatterns.append(path("accounts/login/", LoginView.as_view()))
    call_command("migrate", run_syncdb=True, verbosity=0)
    for name in ACCOUNTS:
        User.objects.create_user(name, password=PASSWORD)
    Application.objects.create(
        client_id=CLIENT_ID,
        client_secret=CLIENT_SECRET,
        client_type="confidential",
        authorization_grant_type="authorization-code",
        algorithm="RS256",
        redirect_uris=redirect_uri,
        skip_authorization=True,
    )
    with make_server("127.0.0.1", 0, get_wsgi_application(), Server) as server:
        # By name, so that to a browser it is another site than an inbox at 127.0.0.1.
        print(f"http://localhost:{server.server_port}/o", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
