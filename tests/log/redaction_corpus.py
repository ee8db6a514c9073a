"""Fake secrets in forms that people send, and ordinary texts near a secret word. All are model-written.

In a form, `@@` stands for the secret.
"""

PASSWORDS = ["Plum7orchard41", "Tr0ub4dor&3", "s3cr3t!Pass#9", "xK9mQ2vL8nR4", "Winter2026!"]
CHOSEN = [
    "password=dragon2",
    "Your password: Summer!",
    "user,password\nme,letmein_2024\n",
    "requirepass MyDog2",
]
KEYS = [
    "9f3a7c1e5b8d20469f3a7c1e5b8d2046",
    "wJalrXUtnFEMI/K7MDENG+bPxRfiCY9zQ2",
    "Zk3vQ9xT7mB2-nR5cW8yH_4jL6pD",
]

PASSWORD_FORMS = [
    *r"""
PGPASSWORD=@@ psql -h db -U app
MYSQL_PWD='@@' mysql shop
export SMTP_PASS="@@"
set DB_PASSWORD=@@
$env:DB_PASSWORD = "@@"
docker run -e POSTGRES_PASSWORD=@@ -d postgres
docker run -e "MSSQL_SA_PASSWORD=@@" mssql
ENV ADMIN_PASSWORD @@
ARG NPM_PASSWORD=@@
kubectl create secret generic db --from-literal=password=@@
helm install x y --set auth.rootPassword=@@,image.tag=1
terraform apply -var 'db_password=@@'
java -Djavax.net.ssl.keyStorePassword=@@ -jar a.jar
wget --http-password=@@ host
curl --user admin:@@ https://host
curl -X POST https://host -u "admin:@@"
curl -d 'username=me&password=@@' host
curl -d '{"user":"me","password":"@@"}' host
curl -d "{\"password\":\"@@\"}" host
mysqldump -u root -p'@@' shop > a.sql
mongosh -u me -p @@ --host db
az login -u me -p '@@'
az sql server create --admin-password @@ -n x
redis-cli -h cache -a @@
sshpass -p '@@' scp a host:
7z a -p@@ a.7z dir
gpg --batch --passphrase @@ -c a
ansible_become_pass: @@
spring.datasource.password=@@
password = @@
  passwd: '@@'
bindpw @@
requirepass @@
psk="@@"
wpa_passphrase=@@
host=db user=app password=@@ sslmode=require
Driver={SQL};Uid=sa;Pwd=@@;
jdbc:mysql://db/shop?user=app&password=@@
amqp://guest:@@@mq:5672/
mongodb+srv://app:@@@cluster.example.net/db
const password = '@@';
String dbPassword = "@@";
password := "@@"
$config['password'] = '@@';
'password' => '@@',
conn = connect(host="db", password="@@")
os.environ["DB_PASSWORD"] = "@@"
os.environ.get("DB_PASSWORD", "@@")
{ user: 'me', pass: '@@' }
val password: String = "@@"
#define WIFI_PASSWORD "@@"
<user name="me" password="@@"/>
<wsse:Password Type="text">@@</wsse:Password>
<property name="password" value="@@"/>
<key>Password</key><string>@@</string>
<input type="password" value="@@">
ParameterKey=DBPassword,ParameterValue=@@
ALTER USER app WITH ENCRYPTED PASSWORD '@@';
Username: me, Password: @@
**Password:** @@
my password is @@ thanks
Your temporary password: @@
| password | @@ |
POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-@@}
gh secret set DB_PASSWORD --body "@@"
- textbox "Password" [ref=e7]: @@
- 'textbox "Password:" [active] [ref=e7]': @@
[12] textbox 'Confirm password' value='@@'
await page.locator('#password').fill('@@');
cy.get('input[name=password]').type('@@')
document.querySelector('#pwd').value = '@@'
<input value="@@" id="p" type="password">
<textarea name="password">@@</textarea>
<tr><td>Password</td><td>@@</td></tr>
<b>Password:</b> @@
<b>Password</b>: <code>@@</code>
Password: `@@`
`DB_PASSWORD`: `@@`
password = “@@”
{&quot;password&quot;:&quot;@@&quot;}
Here's the line: DB_PASSWORD='@@'
curl -F password=@@ host
User: me Pass: @@
│ password │ @@ │
INSERT INTO users (id, password) VALUES (1, '@@');
  ~ password = (sensitive value) -> "@@" # forces replacement
  master_password: "" => "@@" (forces new resource)
password changed from "x" to "@@"
Command '['mysql', '-u', 'root', '-p@@', 'shop']' returned non-zero exit status 1.
kubectl create secret generic db --from-literal=url=@@
echo -n @@ | docker secret create db -
CREATE LOGIN app WITH PASSWORD = N'@@';
SET PASSWORD FOR 'app'@'%' = '@@';
Config { user: "me", password: Some("@@") }
map[X-Api-Key:[@@] Accept:[*/*]]
AWS Secret Access Key [None]: @@
A temporary password is generated for root@localhost: @@
password: !!str @@
tool.exe /password:@@
| DB_PASSWORD | Old7orchard | @@ |
DB_PASSWORD (old: x, new: @@)
DETAIL:  Key (api_key)=(@@) already exists.
Incorrect API key provided: @@
snmpget -v3 -u me -a SHA -A '@@' host
redis-cli AUTH default '@@' 2>&1
HELLO 3 AUTH default @@
printf '%s' '@@' > password_file
[{'type': 'too_short', 'loc': ('db', 'password'), 'msg': 'Too short', 'input': '@@'}]
""".strip().splitlines(),
    "environment:\n  - MYSQL_ROOT_PASSWORD=@@\n  - TZ=UTC",
    "[client]\r\nuser=me\r\npassword=@@\r\n",
    "curl -s \\\n  -u me:@@ \\\n  https://host",
    "user,password\nme,@@\n",
    "| user | password |\n|---|---|\n| me | @@ |\n",
    "id;password\n1;@@\n",
    " id | password\n----+---------\n  1 | @@\n",
    "env:\n  - name: DB_PASSWORD\n    value: @@\n  - name: TZ\n",
    "kind: Secret\nstringData:\n  db: @@\n",
    "db:\n  password:\n    @@\n  port: 1",
    "Your new password:\r\n@@\r\nRegards",
    "Password for admin: @@",
    "<dt>Password</dt><dd><code>@@</code></dd>",
    '<span>Password</span><span class="value">@@</span>',
    '<span class="nv">DB_PASSWORD</span><span class="o">=</span><span class="s">@@</span>',
    '<span class="a">&#x27;password&#x27;</span>: <span class="b c">&#x27;@@&#x27;</span>',
    '<span style="color:#005CC5">password</span><span style="color: rgb(1, 2, 3);">: "</span><span>@@</span>"',
    '<node index="1" text="@@" class="android.widget.EditText" password="true" bounds="[0,0][9,9]" />',
    "DB_PASSWORD='$(x@@'",
    "password: |\n  @@\nport: 1",
    '--b\r\nContent-Disposition: form-data; name="password"\r\nContent-Type: text/plain\r\n\r\n@@\r\n--b--',
    '- text: Password\n- textbox [ref=e7]: @@\n- button "Sign in"',
    '{\n  "name": "password",\n  "value": "@@"\n}',
    "HOME=/root\0DB_PASSWORD=@@\0TZ=UTC",
    {"fields": [{"name": "Password (required)", "type": "textbox", "ref": "e7", "value": "@@"}]},
    {"postData": {"params": [{"name": "user[password]", "value": "@@"}]}},
    {"properties": {"value": {"title": "Database password", "default": "@@"}}},
    {"db": {"pass": "@@"}},
    {"op": "replace", "path": "/db/password", "value": "@@"},
    {"field": "password", "from": "", "to": "@@"},
    {"password": {"before": None, "after": "@@"}},
    {"url": {"sensitive": True, "value": "@@"}},
    {"Name": "/prod/db", "Type": "SecureString", "Value": "@@"},
    {"密码": "@@"},
    "secrets:\n  stripe: @@\n",
    {"pwd": "@@"},
    {"password": {"plaintext": "@@"}},
    {"detail": [{"loc": ["body", "password"], "msg": "Too short", "input": "@@"}]},
    {"command": "mc", "args": ["alias", "set", "s3", "https://host", "me", "@@"]},
    ["AUTH", "@@"],
    "env:\n  - name: DB_PASSWORD\n    value: |\n      @@\n",
    "name: DB_PASSWORD\nvalue: @@",
    "<tr>\n <th>User</th>\n <th>Password</th>\n</tr>\n<tr>\n <td>me</td>\n <td>@@</td>\n</tr>",
    "password\n  Too short [type=too_short, input_value='@@', input_type=str]",
    {"newPassword": "@@"},
    {"env": [{"name": "DB_PASSWORD", "value": "@@"}]},
    {"Key": "password", "Value": "@@"},
    {"ParameterKey": "DBPassword", "ParameterValue": "@@"},
    {"Name": "/prod/db/password", "Type": "SecureString", "Value": "@@"},
    {"selector": "#password", "value": "@@"},
    {"selector": "input[name=password]", "text": "@@"},
    {"element": "Password field", "ref": "e4", "text": "@@"},
    {"SecretString": "@@"},
    {"command": "mysql", "args": ["-u", "root", "-p@@"]},
    {"argv": ["curl", "-u", "me:@@", "host"]},
    {"args": ["--password", "@@"]},
    {"Env": ["A=1", "DB_PASSWORD=@@"]},
    {"auth": ["me", "@@"]},
    {"auth": "me:@@"},
    {"credentials": {"user": "me", "pw": "@@"}},
    {"properties": {"password": {"type": "string", "examples": ["@@"]}}},
]
KEY_FORMS = [
    *r"""
AZURE_OPENAI_KEY=@@
SECRET_KEY_BASE=@@
DD_APP_KEY=@@
AZURE_DEVOPS_PAT=@@
TOKEN_GITHUB=@@
API_KEY_2=@@
aws_session_token = @@
client-key-data: @@
//registry.example.com/:_authToken=@@
_auth=@@
AccountName=x;AccountKey=@@;EndpointSuffix=core
Endpoint=sb://x/;SharedAccessKeyName=a;SharedAccessKey=@@
https://x.example.net/a?sv=2020&sig=@@
https://x.example.net/a?X-Amz-Signature=@@&b=1
curl -H "X-Api-Key: @@" host
curl -H "Ocp-Apim-Subscription-Key: @@" host
curl -H "PRIVATE-TOKEN: @@" host
Authorization: Token @@
Authorization: @@
Proxy-Authorization: Basic @@
Set-Cookie: session=@@; Path=/; HttpOnly
headers = {"Authorization": "Bearer @@"}
req.Header.Set("X-Api-Key", "@@")
define('AUTH_SALT', '@@');
PrivateKey = @@
Secret Access Key: @@
Here is the API key: @@
Use the token @@ for now
vercel --token @@
Cookie: pref={a:1}|b; _s="@@"; theme=dark
https://app.example.com/callback#code=@@&state=1
npm config set //r/:_authToken @@
jwt.secret=@@
OpenAI(api_key="@@")
webhookSecret: "@@",
""".strip().splitlines(),
    "api_key: >-\n  @@\nother: 1",
    {"auths": {"host": {"auth": "@@"}}},
    {"headers": [["X-Api-Key", "@@"]]},
    {"headers": [{"key": "Authorization", "value": "Bearer @@"}]},
    {"Credentials": {"SecretAccessKey": "@@"}},
    {"properties": {"api_key": {"type": "string", "default": "@@"}}},
    {"name": "api_key", "schema": {"type": "string", "default": "@@"}},
    {"kind": "Secret", "data": {"conn": "@@"}},
    {"api_keys": ["@@"]},
    {"consumer_key": "@@"},
    {"name": "li_at", "value": "@@", "domain": ".example.com", "path": "/"},
    {"name": "Cookie", "value": "theme=dark; _s=@@"},
    {"cookies": [{"name": "sessionid", "value": "@@"}]},
]

ORDINARY = [
    *r"""
token = tokenizer.encode(text)
self.token = token
const token = await getToken();
password = request.form["password"]
if password == confirm:
api_key = os.environ["API_KEY"]
apiKey: process.env.API_KEY,
password: z.string().min(8),
password: string;
token: Token
secret = secrets.token_hex(32)
password = models.CharField(max_length=128)
headers = {"Authorization": f"Bearer {token}"}
curl -H "Authorization: Bearer $TOKEN" host
Authorization: Bearer <token>
export TOKEN=$(cat token.txt)
API_KEY=your_api_key_here
input("Password: ") + other("x")
SyntaxError: Unexpected token: '}'
Unexpected token '<' at position 10
error: invalid token: expired
Reset your password: https://example.com/reset
The secret: practice every day.
max_tokens=4096 token_count=17 tokens: 1200
PASSWORD_MIN_LENGTH=12
TOKEN_URL=https://example.com/oauth/token
secretName: app-tls-2024
GOOGLE_APPLICATION_CREDENTIALS=/home/me/key.json
PWD=/home/me/project
fetch(url, { credentials: 'include' })
id-token: write
git commit -m "fix password: reset flow"
grep -rn "api_key=" src/ && make test
sed -i 's/password=.*/password=/' a.conf
mkdir -p a/b && docker run -u 1000:1000 -p 8080:80 x
mysql -u root -p -P3306 shop
ssh -p 2222 host
sort --key 2 a; git log --pretty=format:%h
arn:aws:secretsmanager:us-east-1:123456789012:secret:prod/db-a1B2c3
src/auth/token.py:42: def refresh():
tests passed: 12, pass: 40, fail: 0
SELECT * FROM users WHERE password = ? AND token = :token
cache_key = "user:1234:profile2x"
PRIMARY_KEY=customer_id
"jsonwebtoken": "^9.0.2", "js-tokens": "4.0.0", "cookie": "0.6.0"
<label for="password">Password</label>
docker build --secret id=npm,src=.npmrc .
kubectl get secret db-credentials -o yaml
    --- PASS: TestParse/empty_input (0.00s)
PASS: test_base64_2x.sh
privateKey: Uint8Array
fn open(secret: Bytes32, token: Option<String>) {
result.apiKey = args[++i];
self.password = password2
const apiKey = key1 || key2;
if (token === '--no-emit') {
apiKey: "test-api-key",
Entire-Session: 8ef64fdd-df8c-41f2-ac32-d9471671f062
HEX_PAT = "[0-9A-Fa-f]{1,4}"
credentials = f"{quote(client_id)}:{quote(client_secret)}"
scope["session"] = Session(json.loads(b64decode(data)))
token = r"[-!#$%&'*+.^_`|~0-9a-zA-Z]+"
user_pass = '%s:%s' % (user, word); credentials = '{0}:{1}'.format(user, word)
RegEnumKey = win32api.RegEnumKey
fn_key: _ListenerFnKeyType
LOCK_KEY=database:name
secret: database:name
secretKey: postgres-password
It adds --tag and --otp (for two-factor authentication) to the command.
Pass --password (optional, asked for otherwise)
  test.secret: Staging=? Worktree=?
plaintext = "48656c6c6f20576f726c6421"
grpcurl -plaintext api2x.example.com:443 list
snmpwalk -v2c -c COMMUNITY host
AUTH user42@example.com
[INFO] AUTH request a1b2c3d4
echo '*.key' > secrets/.gitignore
existingSecret: postgres-auth
secret=projects/shop/secrets/db/versions/1
Cache restored from key: Linux-node-9f3a7c1e5b8d2046
access_key     ****************ABCD      config_file
Access key ID,Secret access key
### API key (`apiKey`)
token: str -> "Token"
exports.Socks5Auth = exports.Socks4Response = void 0;
<span class="n">password</span> <span class="o">=</span> <span class="n">getpass</span><span>()</span>
""".strip().splitlines(),
    "if password:\n    b64encode(password)\n",
    "password:\n  sha256sum:\n    x",
    "Password:\nSorry, try again.",
    {"action": "transfer", "token": {"symbol": "USDC", "amount": 5000}},
    {"token": "USDC", "amount": 5},
    {"secretKey": "postgres-password", "secret": "database:name"},
    {"type": "missing", "loc": ["body", "password"], "input": {"email": "user123@example.com"}},
    {"type": "password", "to": "ann@example.com"},
    {"path": "/etc/passwd", "content": "root:x:0:0"},
    {"name": "www", "value": "cname.example-dns.com", "domain": "example.com"},
    {"token": "0x" + "a0b86991c6" * 4},
    {"tokens": [{"token": "hello", "start": 0}]},
    {"name": "REGION", "value": "eu-west-1"},
    {"name": "get_token", "description": "Returns a token."},
    {"key": "PROJ-1234", "value": "abc123def456"},
    {"password": {"minLength": 12, "required": True}},
    {"secret": False, "credentials": "same-origin", "authorization": "required"},
    {"cookie": "chocolate chip", "secret": "The butler did it"},
    {"session_id": "3f2504e0-4f89-41d3-9a0c-0305e82c3301", "idempotency_key": "3f2504e04f8941d39a0c"},
    {"properties": {"token": {"type": "string", "default": "", "title": "Token"}}},
    {"type": "thinking", "signature": "def f(a, b)"},
]
