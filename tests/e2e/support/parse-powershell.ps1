# Reads one JSON string a line, and prints what PowerShell's parser finds in each. It runs none of them.
using namespace System.Management.Automation.Language

[Console]::InputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false)
while ($null -ne ($json = [Console]::In.ReadLine())) {
    $tokens = $errors = $null
    $text = [Text.Json.JsonDocument]::Parse($json).RootElement.GetString()
    $tree = [Parser]::ParseInput($text, [ref]$tokens, [ref]$errors)
    $found = [ordered]@{
        errors = @($errors.ForEach('ErrorId'))
        commands = @(); methods = @(); types = @(); variables = @(); assigned = @(); files = @(); other = @()
    }
    if ($tree.ScriptRequirements) { $found.other += 'requires' }
    foreach ($node in $tree.FindAll({ $true }, $true)) {
        if ($node -is [CommandAst]) {
            $found.commands += $node.CommandElements[0].Extent.Text
            if ($node.InvocationOperator -ne 'Unknown') { $found.other += 'call operator' }
        }
        elseif ($node -is [InvokeMemberExpressionAst]) { $found.methods += $node.Member.Extent.Text.Trim("'") }
        elseif ($node -is [TypeExpressionAst] -or $node -is [TypeConstraintAst]) { $found.types += $node.TypeName.FullName }
        elseif ($node -is [VariableExpressionAst]) { $found.variables += $node.VariablePath.UserPath }
        elseif ($node -is [AssignmentStatementAst]) { $found.assigned += $node.Left.Extent.Text }
        elseif ($node -is [ForEachStatementAst]) { $found.assigned += $node.Variable.Extent.Text }
        elseif ($node -is [FileRedirectionAst] -and $node.Location.Extent.Text -ne '$null') { $found.files += $node.Location.Extent.Text }
        elseif ($node -is [FunctionDefinitionAst] -or $node -is [UsingStatementAst]) { $found.other += 'definition' }
        elseif ($node -is [ChainableAst] -and $node.Background) { $found.other += 'background' }
    }
    [Console]::Out.WriteLine((ConvertTo-Json $found -Compress))
}
